#include "cli/completion.h"

#include <fmt/core.h>

#include "base/text.h"

namespace paceline {
namespace {

// With no words to offer, bash falls back on file names.
std::string BashScript(const std::vector<CommandWords>& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const CommandWords& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> flags;
    for (const CommandWords::Option& option : command.options) {
      flags.push_back(option.name);
      if (option.takes_value)
        cases += fmt::format("    '{} {} '*) words='{}' ;;\n", command.name, option.name, Join(option.values, " "));
    }
    cases += fmt::format("    '{0} '*' -'*) words='{1}' ;;\n    '{0} '*) words='{2}' ;;\n", command.name,
                         Join(flags, " "), Join(command.arguments, " "));
  }
  return fmt::format(R"sh(_paceline() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  COMPREPLY=()
  [[ " ${{COMP_WORDS[*]:0:$COMP_CWORD}} " != *" -- "* ]] || return 0
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{}  esac
  ((COMP_CWORD > 1)) || words='{} --help --version'
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _paceline paceline
)sh",
                     cases, Join(names, " "));
}

std::string FishScript(const std::vector<CommandWords>& commands) {
  std::string script;
  for (const CommandWords& command : commands) {
    script += fmt::format("complete -c paceline -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                          ShellQuote(command.help));
    const std::string within = fmt::format("complete -c paceline -n '__fish_seen_subcommand_from {}'", command.name);
    if (!command.arguments.empty()) script += fmt::format("{} -f -a '{}'\n", within, Join(command.arguments, " "));
    for (const CommandWords::Option& option : command.options) {
      const std::string values = !option.values.empty() ? fmt::format(" -x -a '{}'", Join(option.values, " "))
                                 : option.takes_value   ? " -r"
                                                        : "";
      script += fmt::format("{} -l {}{} -d {}\n", within, option.name.substr(2), values, ShellQuote(option.help));
    }
  }
  return script;
}

}  // namespace

std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell == "fish") return FishScript(commands);
  return (shell == "zsh" ? "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U "
                           "bashcompinit && bashcompinit\n"
                         : "") +
         BashScript(commands);
}

}  // namespace paceline
