#!/bin/sh
# run.sh hook HANDLER, with the statekernel on PATH. The one from `statekernel init` installs its own.
exec statekernel-hook "$(dirname "$0")/../app.py:$2"
