# Completion for bash, and for zsh after `autoload bashcompinit; bashcompinit`.
# The commands and their options come from --help, so they are always those of the installed version.
# shellcheck shell=bash
_stackring() {
    local word=${COMP_WORDS[COMP_CWORD]} choices=
    COMPREPLY=()
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]] && return
    case ${COMP_WORDS[COMP_CWORD - 1]} in
    --format) choices="top folded flamegraph jsonl perf-script pprof otlp firefox stats" ;;
    --by) choices="weight share" ;;
    --frames) choices="mixed managed native" ;;
    --names) choices="functions all none" ;;
    -e | --event) choices="cpu offcpu wall lock alloc perf: uprobe: tracepoint: kprobe:" ;;
    -p | --pid | --exclude-pid) choices=$(cd /proc && echo [0-9]*) ;;
    *)
        if ((COMP_CWORD == 1)); then
            choices="--help --version $("${COMP_WORDS[0]}" --help | sed -n 's/^  \([a-z]*\)  .*/\1/p')"
        elif [[ $word == -* ]]; then
            choices=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null |
                sed -n 's/^ *\(-., \)\{0,1\}\(--[a-z][a-z-]*\).*/\2/p')
        fi
        ;;
    esac
    # shellcheck disable=SC2207 # zsh has no mapfile, and no choice has a space.
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _stackring stackring
