# shellcheck shell=bash
# _vrampool_describe COMMAND sets commands, operand and flags. Each flag maps to whether it takes a
# value (none, optional or required), then to the arguments of _vrampool_offer for that value.

# _vrampool_offer KIND [WORD...]: what the word in `current` can become.
_vrampool_offer() {
    local how
    case $1 in
    words) how=(-W "${*:2}") ;;
    commands) how=(-W "$commands") ;;
    processes) how=(-W "$(cd /proc && echo [0-9]*)") ;;
    programs) how=(-c) ;;
    files) how=(-f) ;;
    folders) how=(-d) ;;
    *) return 0 ;;
    esac
    [[ ${how[0]} == -W ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${how[@]}" -- "$current")
}

_vrampool() {
    local commands='' operand=nothing current=${COMP_WORDS[COMP_CWORD]} at word about=() ended=
    local -A flags=()
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _vrampool_describe ''
    else
        _vrampool_describe "${COMP_WORDS[1]}"
    fi

    # Bash splits --flag=value into three words, and 0=8G likewise.
    for ((at = 2; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == -- ]]; then
            ended=1
        elif [[ -z $ended && $word == -* ]]; then
            read -ra about <<<"${flags[$word]:-none}"
            [[ ${about[0]} != required || ${COMP_WORDS[at + 1]} == = ]] || ((++at))
            while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at + 1]} == [=:] ]]; do
                ((at += 2))
            done
            if ((at >= COMP_CWORD)); then
                [[ $current != = ]] || current=
                _vrampool_offer "${about[@]:1}"
                return
            fi
        elif [[ $operand == programs ]]; then
            # From here on the line is the program's, which bash-completion may know.
            if declare -F _command_offset >/dev/null; then
                _command_offset "$at"
            else
                _vrampool_offer files
            fi
            return
        fi
    done

    if [[ -z $ended && $current == -* ]]; then
        _vrampool_offer words "${!flags[@]}"
    else
        _vrampool_offer "$operand"
    fi
}

complete -F _vrampool vrampool
