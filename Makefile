PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
# Passed through the environment, so that a path may hold spaces and quotes.
export INPUT CALIB FOV TOPIC

# $(call need,CHECK,PACKAGE): stop, naming the system package, unless CHECK succeeds.
need = @$(1) >/dev/null 2>&1 || { echo "Missing a system package. On Debian or Ubuntu: sudo apt install $(2)" >&2; exit 1; }

.PHONY: demo test lint test-core test-ros

demo: .venv/.product
	@.venv/bin/darcnn demo $${CALIB:+--calib "$$CALIB"} $${FOV:+--fov "$$FOV"} $${TOPIC:+--topic "$$TOPIC"} $${INPUT:+"$$INPUT"}

test: lint test-core test-ros

lint: .venv/.tests
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	PYTHONPATH=.:training .venv/bin/lint-imports --no-cache

test-core: .venv/.tests .venv/colcon
	.venv/bin/pytest --ignore test/ros

ifeq ($(shell uname -sm),Linux x86_64)
test-core: .venv/tensorrt-10 .venv/tensorrt-11

# Installed, not editable, so that the tests run the executable where launch looks for it.
test-ros: .venv-ros/.ros
	.venv-ros/bin/python $(PIP) --no-compile --requirement test/ros/requirements.txt .
	.venv-ros/bin/pytest test/ros
else
test-ros:
	@echo "The node's tests were not run: rclpy's wheels exist only for x86_64 Linux."
endif

.venv/pyvenv.cfg .venv-ros/pyvenv.cfg:
	$(call need,$(PYTHON) -c 'import sys; assert sys.hexversion >= 0x30A0000',python3.10)
	$(call need,$(PYTHON) -c 'import ensurepip',python3-venv)
	$(PYTHON) -m venv $(@D)
	@touch $(@D)/COLCON_IGNORE

.venv/.product: setup.py | .venv/pyvenv.cfg
	.venv/bin/python $(PIP) --no-compile --editable .
	@touch $@

.venv/.tests: setup.py | .venv/pyvenv.cfg
	.venv/bin/python $(PIP) --no-compile --editable '.[train,test]'
	@touch $@ .venv/.product

.venv-ros/.ros: test/ros/requirements.txt test/ros/build_messages.py | .venv-ros/pyvenv.cfg
	$(call need,command -v g++,g++)
	$(call need,command -v cmake,cmake)
	$(call need,test -f "$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h",python3-dev)
	.venv-ros/bin/python $(PIP) --no-compile --requirement test/ros/requirements.txt
	.venv-ros/bin/python test/ros/build_messages.py
	@touch $@

# As in a ROS install, colcon has a Python of its own, which lacks our libraries.
.venv/colcon: | .venv/pyvenv.cfg
	$(PYTHON) -m venv $@
	$@/bin/python $(PIP) --no-compile colcon-bash colcon-package-selection colcon-recursive-crawl colcon-ros

# NVIDIA's lean runtimes import without a GPU, so tests can look up what we call in both majors.
.venv/tensorrt-10: LEAN = 10.16.1.11
.venv/tensorrt-11: LEAN = 11.4.0.106
.venv/tensorrt-10 .venv/tensorrt-11: | .venv/pyvenv.cfg
	.venv/bin/python $(PIP) --no-compile --target $@ tensorrt-lean==$(LEAN)
