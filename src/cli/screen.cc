#include "cli/screen.h"

#include <unistd.h>

#include <clocale>
#include <thread>

#include "base/text.h"
#include "host/host_facts.h"

// Last, since their macros have common names.
#define NCURSES_NOMACROS
#include <curses.h>
#include <term.h>

namespace paceline {
namespace {

int AttributesOf(Style style) {
  switch (style) {
    case Style::kBold: return A_BOLD;
    case Style::kDim: return A_DIM;
    case Style::kRed: return A_BOLD | COLOR_PAIR(COLOR_RED);
    case Style::kYellow: return COLOR_PAIR(COLOR_YELLOW);
    case Style::kGreen: return COLOR_PAIR(COLOR_GREEN);
    default: return A_NORMAL;
  }
}

void Draw(const std::vector<ViewBlock>& blocks) {
  werase(stdscr);
  int row = 0;
  for (const ViewBlock& block : blocks) {
    wattrset(stdscr, AttributesOf(block.style));
    for (std::string_view rest = block.text; !rest.empty() && row < LINES - 1; rest = After(rest, "\n")) {
      wmove(stdscr, row++, 0);
      wclrtoeol(stdscr);  // In a narrow window, the line above has run on into this one.
      waddstr(stdscr, std::string(Before(rest, "\n")).c_str());
    }
  }
  wattrset(stdscr, A_DIM);
  wmove(stdscr, LINES - 1, 0);
  wclrtoeol(stdscr);
  waddstr(stdscr, "q quits; the job goes on");
  wrefresh(stdscr);
}

}  // namespace

bool Screen::IsAvailable() {
  int error = 0;
  return isatty(STDOUT_FILENO) != 0 && setupterm(nullptr, STDOUT_FILENO, &error) == OK && tigetstr("cup") != nullptr;
}

Screen::Screen() {
  std::setlocale(LC_CTYPE, "");
  initscr();
  cbreak();
  noecho();
  curs_set(0);
  if (!has_colors() || !Variable("NO_COLOR").empty()) return;
  start_color();
  use_default_colors();
  for (const short colour : {COLOR_RED, COLOR_YELLOW, COLOR_GREEN}) init_pair(colour, colour, -1);
}

Screen::~Screen() { endwin(); }

bool Screen::Show(const std::vector<ViewBlock>& blocks, std::chrono::milliseconds time) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + time;
  for (Clock::time_point now = Clock::now(); now < end; now = Clock::now()) {
    Draw(blocks);
    wtimeout(stdscr, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(end - now).count()));
    const int key = wgetch(stdscr);
    if (key == 'q' || key == 'Q') return false;
    // An input that has ended answers at once.
    if (key == ERR) std::this_thread::sleep_until(end);
  }
  return true;
}

}  // namespace paceline
