from darcnn_ros.cli import main

main()
