#!/bin/sh
# Runs app.py in the plugin's own Python environment, and writes nothing under the plugin.
#
#   run.sh hook HANDLER [OPTIONS]    one hook call
#   run.sh mcp [OPTIONS]             the MCP server
#   run.sh install                   only install, and wait for it

fail() {
    echo "plugin: $1" >&2
    exit 1
}

case $0 in
    /*) root=${0%/*}/.. ;;
    *) root=$PWD/$(dirname "$0")/.. ;;
esac
case $CLAUDE_PLUGIN_DATA in
    /*) data=$CLAUDE_PLUGIN_DATA ;;
    *) data=${XDG_CACHE_HOME:-$HOME/.cache}/statekernel-plugins/plugin ;;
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

bootstrap() {
    command -v python3 >/dev/null || fail "python3 is not on PATH"
    python3 -I "$root/scripts/bootstrap.py" "$venv" "$@" >&2
}

if ! [ -f "$venv/ready" ] || ! [ -x "$venv/bin/python" ]; then
    if [ "$1" = hook ]; then
        shift
        . "$root/scripts/guard.sh"
        input=$(cat)
        if event=$(gate) && is_guard "$@"; then
            # It is not queued: a call that was refused must not count later.
            if state=$(bootstrap start 2>&1 </dev/null); then
                state="plugin: the install is under way; try again in a minute"
            fi
            refuse "$event" "$state. Until plugin is installed, its guard refuses this. \
To wait for the install or try it again, run in a terminal: \
CLAUDE_PLUGIN_DATA='$data' sh '$root/scripts/run.sh' install \
(or disable the plugin, to go on without its guard)."
            exit 0
        fi
        printf '%s' "$input" | bootstrap hook "$@" || exit 1
        exit 0
    fi
    bootstrap "$@" || exit 1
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
