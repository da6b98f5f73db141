# For run.sh, while there is no environment: a guard refuses what it cannot judge yet.
# It is in sh, since a missing or broken python3 is one way for the install to fail.

gates='PreToolUse|PermissionRequest|UserPromptSubmit|BeforeTool|BeforeAgent|preToolUse'
gates="$gates|before(SubmitPrompt|ShellExecution|MCPExecution|ReadFile|TabFileRead)"
member='"hook_event_name"[[:space:]]*:[[:space:]]*"'

input_has() {
    printf '%s' "$input" | LC_ALL=C grep -aoE "$1" | head -n 1 | grep .
}

has_member() {
    input_has "\"($1)\"[[:space:]]*:" >/dev/null
}

# Prints the event if it is a tool call, a permission request or a prompt, or if none is named.
gate() {
    if named=$(input_has "$member($gates)\""); then
        named=${named%\"}
        echo "${named##*\"}"
    elif input_has "$member" >/dev/null; then
        return 1
    elif has_member sessionId; then # Copilot CLI's own format names no event.
        if has_member toolArgs; then
            echo PreToolUse
        elif has_member toolInput; then
            echo PermissionRequest
        else
            has_member prompt && echo UserPromptSubmit
        fi
    elif [ -n "$GEMINI_SESSION_ID" ]; then
        echo BeforeTool
    elif [ -n "$CURSOR_VERSION" ]; then
        echo preToolUse
    else
        echo PreToolUse
    fi
}

# is_guard HANDLER [OPTIONS]
is_guard() {
    case " $* " in *" --on-error"[=\ ]"deny "*) return 0 ;; esac
    case $(python3 -I "$root/scripts/declared.py" "$root/app.py" "$1" 2>/dev/null) in
        deny) return 0 ;;
        allow) return 1 ;;
    esac
    # With no Python: a declaration with a rule that may be "deny", and the name before it or after `def`.
    rule="[^)]*(on_error *= *([\"']deny|[\"']allow. +if|[^\"' ])|[*][*])[^)]*[)]"
    sed 's/#.*//' "$root/app.py" | tr -d '\r\n' |
        grep -qE "hook_handler[(]( *[\"']$1[\"']$rule|$rule *def $1[(])"
}

# refuse EVENT REASON
refuse() {
    why=\"$(printf '%s' "$2" | tr '\001-\037' ' ' | sed 's/[\\"]/\\&/g')\"
    host=
    if has_member 'cursor_version|workspace_roots'; then
        host=cursor
    elif has_member timestamp; then
        [ -n "$COPILOT_CLI" ] && host=copilot || host=vscode
    fi
    specific='{"hookSpecificOutput":{"hookEventName":"%s",%s}}\n'
    case $host:$1 in
        *:beforeSubmitPrompt | cursor:UserPromptSubmit)
            printf '{"continue":false,"user_message":%s}\n' "$why" ;;
        *:before*Read*)
            printf '{"permission":"deny","user_message":%s}\n' "$why" ;;
        *:before* | *:preToolUse | cursor:PreToolUse)
            printf '{"permission":"deny","user_message":%s,"agent_message":%s}\n' "$why" "$why" ;;
        *:Before*)
            printf '{"decision":"deny","reason":%s}\n' "$why" ;;
        copilot:PreToolUse)
            printf '{"permissionDecision":"deny","permissionDecisionReason":%s}\n' "$why" ;;
        copilot:PermissionRequest)
            printf '{"behavior":"deny","message":%s}\n' "$why" ;;
        vscode:UserPromptSubmit)
            printf '{"decision":"block","reason":%s,"continue":false,"stopReason":%s}\n' \
                "$why" "$why" ;;
        *:UserPromptSubmit)
            printf '{"decision":"block","reason":%s}\n' "$why" ;;
        *:PermissionRequest)
            printf "$specific" "$1" "\"decision\":{\"behavior\":\"deny\",\"message\":$why}" ;;
        *)
            printf "$specific" "$1" \
                "\"permissionDecision\":\"deny\",\"permissionDecisionReason\":$why" ;;
    esac
}
