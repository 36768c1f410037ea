// The places in a text that show a word to be private.

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/name_hider.h"

namespace paceline {

void NameHider::LearnUsers(std::string_view text) {
  static const Pattern named(
      R"((?:/home\w*/|/[Uu]sers?/|\\Users\\|(?i:\b(?:user|username|logname)=)|--user[= ]|docker run.* -u |(?:^|[\s=])~))"
      R"(([A-Za-z][\w.-]*))");
  static const Pattern logins(R"(\b([A-Za-z][\w.-]*)((?:@[A-Za-z0-9][\w.-]*\w)+))");
  static const Pattern in_address(R"(://([\w.-]+):[^\s/@]+@)");
  for (const Match& match : named.FindAll(text)) AddUser(match[1]);
  for (const Match& match : in_address.FindAll(text)) AddUser(match[1]);
  for (const Match& match : logins.FindAll(text)) {
    AddUser(match[1]);
    for (const std::string_view name : Split(match[2], "@")) AddHost(name);
  }
}

void NameHider::LearnHosts(std::string_view text) {
  static const Pattern named(
      R"((?i)(?:\b(?:master[-_]addr|rdzv[-_]endpoint|main_process_ip|hostname|nodelist)["']?\s*[=: ]\s*["']?)"
      R"(|\bhost\s*[:=]\s*|\b(?:tcp|ssh)://(?:[^\s/@]*@)?)([\w.,-]*\w))");
  // Such as `a:2,b:2` for mpirun, `cn[01-04]` for Slurm and `a:0,1@b:0,1` for DeepSpeed.
  static const Pattern lists(
      R"((?:--(?:hosts?|nodelist|include|exclude)[= ]|\b(?:mpirun|mpiexec)\b.* -(?:H|hosts?) |\b(?:srun|sbatch|SBATCH|salloc)\b.* -[wx] ))"
      R"(["']?([\w.,:@\[\]-]+))");
  static const Pattern entries(R"([A-Za-z][\w.-]*)");
  static const Pattern by_place(
      R"(([\w.-]+):\d+:\d+ (?:\[\d+\]|NCCL)|\[([A-Za-z][\w.-]*)\]:\d{4,5}\b|(?:^|[\s=])([A-Za-z][\w.-]+):[/~]\w)"
      R"(|\b((?:node|host|server|worker|machine|dgx|ip)(?:-?\d+)+)\b)");
  // In the words of Slurm, torchrun, mpirun and pdsh.
  static const Pattern at_ending(
      R"((?:srun: error: |pdsh@\S+ )([\w.-]+): |(?:\d ON|Node failure on|on node) ([\w.-]*\w)|The node '([\w.-]+?)_\d+_\d+')"
      R"(|^([a-z][\w.-]*): \[rank\d)");
  for (const Match& match : at_ending.FindAll(text)) {
    for (size_t group = 1; group <= 4; ++group) AddHost(match[group]);
  }
  for (const Match& match : named.FindAll(text)) {
    // Our own advice goes on with words, and a host's name is seldom one.
    const bool is_prose = std::ranges::all_of(match[1], IsLetter) && Contains(match[0], ": ");
    for (const std::string_view name : Split(is_prose ? "" : match[1], ",")) AddHost(name);
  }
  for (const Match& list : lists.FindAll(text)) {
    for (const Match& entry : entries.FindAll(list[1])) AddHost(entry[0]);
  }
  for (const Match& match : by_place.FindAll(text)) {
    for (size_t group = 1; group <= 4; ++group) AddHost(match[group]);
  }
}

// Those that have no shape to be known by when they are hidden: paths with spaces, buckets and images.
void NameHider::LearnPaths(std::string_view text) {
  static const Pattern paths(
      R"re("((?:[A-Z]:\\|~?/)[^"]* [^"]*)"|'((?:[A-Z]:\\|~?/)[^']* [^']*)'|\b([A-Z]:\\[^>"\n]*)>)re"
      R"(|\b(?:s3a?|gs|az|hdfs|oss)://([^\s"']+)|(?:^|\s)((?:[a-z][\w-]*\.){2,}[a-z]+(?::\d+)?/[\w./-]+):\w)");
  for (const Match& match : paths.FindAll(text)) {
    for (size_t group = 1; group <= 5; ++group) {
      // A frame keeps its file's name.
      const std::string_view path = match[group];
      Add(path.ends_with(".py") ? path.substr(0, path.find_last_of("/\\")) : path, Kind::kPath);
    }
  }
}

void NameHider::Learn(std::string_view text) {
  static const Pattern versions(R"((?:==|[Vv]ersion:? )(\d+(?:\.\d+){3}))");
  LearnUsers(text);
  LearnHosts(text);
  LearnPaths(text);
  for (const Match& match : versions.FindAll(text)) AddVersion(match[1]);
}

}  // namespace paceline
