# shellcheck shell=bash
# Completion for rollq. It reads the program's own help, so it lists whatever that version has.

_rollq() {
  local typed=${COMP_WORDS[COMP_CWORD]} command=("$1") word help commands
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}" ""; do
    help=$("${command[@]}" --help 2>/dev/null)
    commands=$(sed -n '/^Subcommands:/I,$s/^  \([a-z]\+\) .*/\1/p' <<<"$help")
    # The rest belongs to the program that `rollq run` starts.
    [[ $word != -- ]] || return 0
    if [[ -n $word ]] && grep -qxFe "$word" <<<"$commands"; then command+=("$word"); fi
  done
  [[ $typed != -* ]] || commands=$(grep -oP '^ +(-\w, *)?\K--[-\w]+' <<<"$help")
  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$typed")
}

complete -o default -F _rollq rollq rollq-worker rollq-learner
