<?xml version="1.0"?>
<!-- Fast DDS's usual transports, with room for large images. Its own shared-memory segment is
     smaller than one frame, so best-effort subscribers lose about half of them.
     It is the publisher's segment that counts: give this file to the camera's driver too, with
     FASTRTPS_DEFAULT_PROFILES_FILE. For 4K images, raise segment_size to 134217728. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>memory</transport_id>
      <type>SHM</type>
      <segment_size>25165824</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>network</transport_id>
        <transport_id>memory</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
