#include "report/applied_fix.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

void WriteUses(const AppliedFix& fix, Page& page) {
  Rows rows = {{"gradients crossed", "steps", "mean step"}};
  for (const MethodUse& use : fix.uses) {
    rows.push_back({Describe(use.method), fmt::format("{:.0f}", use.steps),
                    use.step_seconds ? FormatSeconds(*use.step_seconds) : ""});
  }
  page.Blank();
  page.Table(std::move(rows), 1);
  page.Blank();
}

}  // namespace

void WriteFix(const AppliedFix& fix, Page& page) {
  page.Section("What " + fix.asked + " did");
  for (const std::string& change : fix.changes) page.Paragraph(change, 2);
  if (fix.reason.empty()) {
    if (fix.changes.empty()) page.Paragraph("It found nothing to change.", 2);
    return;
  }
  const std::string subject =
      fix.since_step ? fmt::format("From step {:.0f}, gradients", *fix.since_step) : "Gradients";
  page.Paragraph(fmt::format("{} crossed between hosts {}, {}.", subject, Describe(fix.method), fix.reason), 2);
  if (fix.uses.size() > 1) WriteUses(fix, page);
  if (fix.speedup) {
    page.Paragraph(fmt::format("Over the whole run, the job was {:.2f}x as fast as in its exact steps. That includes "
                               "{} on trials.",
                               *fix.speedup, Plural(fix.trial_steps, "step")),
                   2, *fix.speedup > 1 ? Style::kGreen : Style::kPlain);
  } else if (IsLossy(fix.method)) {
    page.Paragraph("No exact step was timed, so the gain is not measured.", 2);
  }
  if (fix.error_share)
    page.Paragraph(
        "The codec's error was " + FormatPercent(*fix.error_share) + " of the gradients' own spread between hosts.", 2);
  if (fix.expected_loss_share) {
    page.Paragraph(fmt::format("In Paceline's benchmark, a small transformer on two hosts, these widths raised the "
                               "held-out loss by about {:.1f}%. That is an estimate for this job, not a measurement.",
                               100 * *fix.expected_loss_share),
                   2);
  }
}

}  // namespace paceline
