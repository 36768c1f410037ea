#include "report/forecast.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "report/page.h"

namespace paceline {

namespace {

std::string DescribeCompression(const Prediction& prediction) {
  if (!prediction.fixes || prediction.hosts < 2) return "";
  return IsLossy(prediction.method) ? std::to_string(BitsOf(prediction.method)) : "exact";
}

}  // namespace

std::string HeadlineOf(const Forecast& forecast) {
  if (forecast.withheld) return "No prediction. " + *forecast.withheld;
  const Prediction& asked = forecast.predictions[0];
  return fmt::format("{} of {}{}{} would give {:.2f}x the throughput of {}.", Plural(asked.hosts, "host"),
                     Plural(asked.ranks_per_host, "rank"),
                     asked.hosts > 1 ? " at " + FormatBitsPerSecond(asked.bits_per_second) : "",
                     asked.compression != Compression::kNone ? ", with --compress " + NameOf(asked.compression) + ","
                     : asked.fixes                           ? ", with --fix,"
                                                             : "",
                     asked.speedup.value_or(0), Plural(forecast.known_ranks, "rank"));
}

void WriteForecast(const Forecast& forecast, Page& page) {
  if (forecast.withheld) return;

  const bool has_range = forecast.predictions[0].longest_seconds.has_value();
  std::vector<std::vector<std::string>> rows = {
      {"", "hosts", "ranks", "link", "bits", "step", has_range ? "range" : "", "speed-up", "effic."}};
  for (const Prediction& prediction : forecast.predictions) {
    const double unit = UnitFor(prediction.step_seconds.value_or(0)).seconds;
    rows.push_back({rows.size() == 1 ? "*" : "", std::to_string(prediction.hosts),
                    std::to_string(prediction.hosts * prediction.ranks_per_host),
                    prediction.hosts > 1 ? FormatBitsPerSecond(prediction.bits_per_second) : "",
                    DescribeCompression(prediction), FormatSeconds(prediction.step_seconds.value_or(0)),
                    has_range ? fmt::format("{} to {}", FormatNumber(*prediction.shortest_seconds / unit),
                                            FormatNumber(*prediction.longest_seconds / unit))
                              : "",
                    fmt::format("{:.2f}x", prediction.speedup.value_or(0)),
                    FormatPercent(prediction.efficiency.value_or(0))});
  }
  page.Blank();
  page.Table(std::move(rows), 1);
  page.Blank();
  const auto is_only_fixed = [](const Prediction& each) {
    return each.fixes && each.compression == Compression::kNone;
  };
  if (std::ranges::any_of(forecast.predictions, is_only_fixed)) {
    page.Paragraph("Exact rows are under `paceline run --fix`, and rows with bits under `--compress`.");
  } else if (std::ranges::any_of(forecast.predictions, &Prediction::fixes)) {
    page.Paragraph("Rows with bits are under `paceline run --compress`.");
  }
  if (std::ranges::any_of(forecast.predictions, [](const Prediction& prediction) {
        return prediction.compression == Compression::kAuto && SpecOf(prediction.method).codec == CodecId::kRotation;
      }))
    page.Paragraph("`auto` goes below 4 bits only if the hosts' gradients differ enough, which only that run shows.");
  if (forecast.break_even_bits_per_second) {
    page.Paragraph(fmt::format("Host number {} starts to pay at {}.", forecast.break_even_hosts,
                               FormatBitsPerSecond(*forecast.break_even_bits_per_second)));
  }
  if (!forecast.split.empty()) {
    page.Paragraph(fmt::format("From a step of {} under {}, over {}, with the same batch on each rank.{}",
                               FormatSeconds(forecast.known_step_seconds.value_or(0)), forecast.split,
                               forecast.predictions[0].backend,
                               has_range ? " The range is for how much of the transfer hides behind computing." : ""));
    return;
  }
  page.Paragraph(fmt::format("From a step of {} with {} of gradients, over {}, with the same batch on each rank.",
                             FormatSeconds(forecast.known_step_seconds.value_or(0)),
                             FormatBytes(forecast.gradient_bytes.value_or(0)), forecast.predictions[0].backend));
  page.Paragraph(forecast.replay_error
                     ? fmt::format("Replaying the recording unchanged misses its steps by {:.1f}% (median).",
                                   *forecast.replay_error * 100)
                     : "The range is for when backward makes its gradients, which `paceline run` would measure.");
}

}  // namespace paceline
