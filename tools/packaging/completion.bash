# Completes saliconc's commands, flags and their values, which it reads from saliconc's own help.
# In zsh, run `autoload bashcompinit && bashcompinit` before sourcing it.
_saliconc() {
  local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]}
  local commands command=compile choices
  commands=$("$program" --help | sed -n '/^subcommands:/I,$s/^  \([a-z]\+\).*/\1/p')
  if ((COMP_CWORD > 1)) && grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
    command=${COMP_WORDS[1]}
  fi
  if [[ $word == -* ]]; then
    choices=$("$program" "$command" --help | grep -oE '^ +(-h, *)?--?[a-z0-9-]+' | grep -oE -- '-[a-z0-9-]+$')
  elif [[ $flag == --* ]]; then
    choices=$("$program" "$command" --help |
      awk -v flag="$flag" '$1 == flag && $2 ~ /^[a-z0-9-]+(\|[a-z0-9-]+)+$/ { print $2 }' | tr '|' ' ')
  elif ((COMP_CWORD == 1)); then
    choices=$commands
  fi
  # shellcheck disable=SC2207 # No choice has a space in it.
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
# With no match, the shell completes the names of files.
complete -o default -F _saliconc saliconc
