#!/bin/sh
# Runs app.py in the plugin's own Python environment, and writes nothing under the plugin.
#
#   run.sh hook HANDLER [OPTIONS]    one hook call
#   run.sh mcp [OPTIONS]             the MCP server
#   run.sh install                   only install, and wait for it

fail() {
    echo "PLUGIN-NAME: $1" >&2
    exit 1
}

case $0 in
    /*) root=${0%/*}/.. ;;
    *) root=$PWD/$(dirname "$0")/.. ;;
esac
case $CLAUDE_PLUGIN_DATA in
    /*) data=$CLAUDE_PLUGIN_DATA ;;
    *) data=${XDG_CACHE_HOME:-$HOME/.cache}/statekernel-plugins/PLUGIN-NAME ;;
esac
case $1:$2 in
    hook:?* | mcp:* | install:) ;;
    *) fail "usage: run.sh hook HANDLER | mcp | install" ;;
esac

# These two belong to the project that the agent works on.
unset PYTHONHOME PYTHONPATH
export PYTHONDONTWRITEBYTECODE=1

# Named by content, since an update changes the plugin's path and its files' times.
sum=$(cat "$root/requirements.txt" "$root"/wheels/*.whl 2>/dev/null | cksum)
venv=$data/venv-${sum%%[!0-9]*}

if ! [ -f "$venv/ready" ] || ! [ -x "$venv/bin/python" ]; then
    command -v python3 >/dev/null || fail "python3 is not on PATH"
    python3 -I "$root/scripts/bootstrap.py" "$venv" "$@" >&2 || exit 1
    [ "$1" = hook ] && exit 0
fi

case $1 in
    hook)
        handler=$2
        shift 2
        exec "$venv/bin/statekernel-hook" "$@" "$root/app.py:$handler"
        ;;
    mcp)
        shift
        exec "$venv/bin/statekernel" mcp "$root/app.py" "$@"
        ;;
esac
