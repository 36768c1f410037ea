#include "runtime/step_builder.h"

#include <algorithm>
#include <utility>

namespace paceline {
namespace {

constexpr double kLayoutStep = 1;     // The first step may be unlike the rest.
constexpr double kMarksByBytes = 32;  // Timing every gradient would cost a millisecond a step.
constexpr size_t kMostBatchesAhead = 4096;
constexpr int kAnchorPatience = 8;  // After this many steps of other optimizers, another one becomes the anchor.

}  // namespace

void StepBuilder::SetGradientBytes(std::vector<double> bytes) {
  gradient_bytes_ = std::move(bytes);
  ready_.assign(gradient_bytes_.size(), -1);
}

std::optional<StepRecord> StepBuilder::Add(Mark mark, double seconds, double value, size_t use) {
  Advance(seconds);
  switch (mark) {
    case Mark::kDataBegin:
      ClassifyBatch();
      follows_open_batch_ = batch_is_open_ && !batch_is_validation_ && !in_forward_;
      // A loader that reads ahead has fetched more than one batch by the time that a forward shows what they are for.
      if (!follows_open_batch_ || value != 0) before_batch_ = step_;
      in_data_ = batch_is_open_ = true;
      batch_is_validation_ = value != 0;
      in_forward_ = false;
      break;
    case Mark::kDataEnd:
      in_data_ = false;
      unclaimed_ = 0;
      batches_ahead_ += follows_open_batch_ && value != 0;
      if (value == 0) waiting_tokens_.clear();
      first_fetches_ = std::max(0, first_fetches_ - 1);
      break;
    case Mark::kForwardBegin:
      batch_is_validation_ = value != 0;
      in_forward_ = value == 0;
      if (value != 0 && !batch_is_open_) step_.evaluations = 1;
      break;
    case Mark::kBackwardBegin: BeginBackward(value != 0); break;
    case Mark::kGradient:
      if (value < 0 || value >= static_cast<double>(ready_.size())) break;
      latest_gradient_ = static_cast<size_t>(value);
      ready_[*latest_gradient_] = step_.wall;
      since_gradient_ = 0;
      break;
    case Mark::kBackwardEnd: EndBackward(); break;
    case Mark::kOptimizerBegin:
      in_optimizer_ = true;
      unclaimed_ = 0;
      break;
    case Mark::kOptimizerEnd: return EndOptimizer(value);
    case Mark::kNormCollectiveBegin:
      in_norm_ = true;
      ++step_.norm_calls;
      step_.norm_bytes += value;
      [[fallthrough]];
    case Mark::kCollectiveBegin:
      in_collective_ = true;
      open_use_ = use;
      [[fallthrough]];
    case Mark::kCollectiveCounted:
      ++step_.calls;
      step_.bytes += value;
      [[fallthrough]];
    case Mark::kLinkBytes:
      if (UseCost* cost = CostOf(use)) *cost = {cost->calls + 1, cost->bytes + value, cost->seconds};
      break;
    case Mark::kWaitBegin:
      in_collective_ = true;
      open_use_ = use;
      break;
    case Mark::kCollectiveEnd: in_collective_ = in_norm_ = false; break;
    case Mark::kDiscardStep: discard_ = true; break;
    case Mark::kEpochBegin:
      before_batch_ = step_;
      first_fetches_ = 2;
      break;
    case Mark::kTokens:
      if (waiting_tokens_.size() < kMostBatchesAhead) waiting_tokens_.push_back(value);
      break;
    case Mark::kSaveBegin:
      ClassifyBatch();
      in_save_ = true;
      ++step_.saves;
      break;
    case Mark::kSaveEnd: in_save_ = false; break;
    case Mark::kNanLoss: ++step_.nan_losses; break;
  }
  return std::nullopt;
}

void StepBuilder::Advance(double seconds) {
  // Marks of two threads may arrive slightly out of order.
  const double elapsed = std::max(0.0, seconds - now_.value_or(seconds));
  now_ = now_.value_or(seconds) + elapsed;
  step_.wall += elapsed;
  if (in_collective_) {
    step_.collectives += elapsed;
    if (in_norm_) step_.norm += elapsed;
    if (UseCost* cost = CostOf(open_use_)) cost->seconds += elapsed;
  } else if (in_save_) {
    step_.save += elapsed;
  } else if (in_data_) {
    step_.data += elapsed;
    if (first_fetches_ > 0) step_.first_data += elapsed;
  } else if (in_backward_) {
    step_.backward += elapsed;
    since_gradient_ += elapsed;
  } else if (in_forward_) {
    step_.forward += elapsed;
  } else {
    unclaimed_ += elapsed;
  }
}

UseCost* StepBuilder::CostOf(size_t use) {
  if (use == 0 || use > kMostUses) return nullptr;
  if (step_.uses.size() < use) step_.uses.resize(use);
  return &step_.uses[use - 1];
}

// A batch of validation is taken out of the step whole, and only its time is kept.
void StepBuilder::ClassifyBatch() {
  if (!batch_is_open_ || !batch_is_validation_) return;
  const double pause = step_.pause + step_.wall - before_batch_.wall;
  step_ = before_batch_;
  step_.pause = pause;
  batch_is_open_ = false;
  batches_ahead_ = 0;
  unclaimed_ = 0;
}

StepRecord StepBuilder::Tail() {
  ClassifyBatch();
  return step_;
}

void StepBuilder::BeginBackward(bool exchanges) {
  if (!in_forward_) step_.forward += unclaimed_;
  const bool has_batch = batch_is_open_ || batches_ahead_ > 0;
  if (has_batch && !std::exchange(batch_is_open_, false)) --batches_ahead_;
  step_.batches += has_batch;
  // Only those that are trained on count. The end of a loader has dropped the last ones that it fetched ahead.
  if (!waiting_tokens_.empty()) batch_tokens_ = waiting_tokens_.front();
  if (has_batch || !waiting_tokens_.empty()) step_.tokens += batch_tokens_;
  if (!waiting_tokens_.empty()) waiting_tokens_.pop_front();
  ++step_.backwards;
  in_forward_ = false;
  in_backward_ = true;
  exchanges_ = exchanges;
  latest_gradient_.reset();
}

void StepBuilder::EndBackward() {
  if (exchanges_) ++step_.exchanges;
  if (exchanges_ && latest_gradient_) {
    step_.backward -= since_gradient_;
    step_.exposed += since_gradient_;
  }
  if (latest_gradient_ && layout_.bytes.empty()) last_of_a_backward_.insert(*latest_gradient_);
  step_.backward_end = step_.wall;
  in_backward_ = false;
  unclaimed_ = 0;
}

// With several optimizers, a step is one turn of the first: its period is right wherever in the loop it stands.
bool StepBuilder::EndsStep(double optimizer) {
  if (!anchor_ || ++updates_without_anchor_ > kAnchorPatience) anchor_ = optimizer;
  if (optimizer == *anchor_) updates_without_anchor_ = 0;
  return optimizer == *anchor_;
}

std::optional<StepRecord> StepBuilder::EndOptimizer(double optimizer) {
  // Lightning runs forward and backward inside optimizer.step, so only what follows them is the optimizer's.
  if (std::exchange(in_optimizer_, false)) step_.optimizer += unclaimed_;
  unclaimed_ = 0;
  in_forward_ = batch_is_open_ = false;
  batches_ahead_ = 0;
  ++step_.updates;
  if (!EndsStep(optimizer)) return std::nullopt;

  if (layout_.bytes.empty() && step_.index >= kLayoutStep) LearnLayout();
  for (const size_t gradient : marked_) step_.ready.push_back(std::max(0.0, ready_[gradient]));
  std::ranges::fill(ready_, -1);
  StepRecord done = std::exchange(step_, {.index = step_.index + 1});
  return std::exchange(discard_, false) ? std::nullopt : std::optional(std::move(done));
}

void StepBuilder::LearnLayout() {
  std::vector<size_t> order;
  double total = 0;
  for (size_t gradient = 0; gradient < ready_.size(); ++gradient) {
    if (ready_[gradient] < 0) continue;
    order.push_back(gradient);
    total += gradient_bytes_[gradient];
  }
  std::ranges::stable_sort(order, {}, [&](size_t gradient) { return ready_[gradient]; });
  double unmarked = total;  // So that the first is marked.
  for (size_t position = 0; position < order.size(); ++position) {
    const size_t gradient = order[position];
    layout_.bytes.push_back(gradient_bytes_[gradient]);
    unmarked += gradient_bytes_[gradient];
    if (unmarked < total / kMarksByBytes && !last_of_a_backward_.contains(gradient) && position + 1 < order.size())
      continue;
    layout_.marked.push_back(static_cast<double>(position));
    marked_.push_back(gradient);
    unmarked = 0;
  }
}

}  // namespace paceline
