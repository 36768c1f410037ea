#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "model/step_record.h"

namespace paceline {

// What the agent saw, with a time and a value. python/paceline/agent/marks.py has the same numbers.
enum class Mark {
  kDataBegin = 0,      // Value: 1 if gradients are off.
  kDataEnd = 1,        // Value: 1 if the fetch before this one also gave a batch of the same iterator.
  kForwardBegin = 2,   // Value: 1 if gradients are off.
  kBackwardBegin = 3,  // Value: 1 if DDP will exchange gradients.
  kGradient = 4,       // Value: the gradient's number.
  kBackwardEnd = 5,
  kOptimizerBegin = 6,
  kOptimizerEnd = 7,     // Value: the optimizer's number.
  kCollectiveBegin = 8,  // Value: bytes.
  kNormCollectiveBegin = 9,
  kCollectiveEnd = 10,
  kCollectiveCounted = 11,  // One that does not block. Value: bytes.
  kDiscardStep = 12,        // The step under way is not typical, as when a profiler runs.
  kEpochBegin = 13,         // Within the fetch that starts a loader.
  kTokens = 14,             // Value: their number.
  kSaveBegin = 15,
  kSaveEnd = 16,
  kNanLoss = 17,
  kWaitBegin = 18,  // For a collective that was counted before. kCollectiveEnd ends it.
  kLinkBytes = 19,  // Of a collective that `--fix` carried, those that left the host.
};

// The agent adds this times the number of a collective's use, which counts from 1.
constexpr int kMarkKinds = 32;

// Turns marks into steps. The time between two marks goes to the innermost phase that is open. Two things are known
// only later: what preceded a backward was forward, if no mark said where forward began; and a batch that no backward
// followed was validation, if it was fetched or run with gradients off.
class StepBuilder {
 public:
  // Returns the step that the mark ends, if any.
  std::optional<StepRecord> Add(Mark mark, double seconds, double value, size_t use = 0);

  // What has happened since the last step.
  StepRecord Tail();

  void SetGradientBytes(std::vector<double> bytes);
  // Empty until the first steps have shown the order of the gradients.
  const GradientLayout& layout() const { return layout_; }
  // The numbers of the few gradients whose times are still needed once the layout is known.
  const std::vector<size_t>& marked_gradients() const { return marked_; }

 private:
  void Advance(double seconds);
  UseCost* CostOf(size_t use);
  void ClassifyBatch();
  void BeginBackward(bool exchanges);
  void EndBackward();
  std::optional<StepRecord> EndOptimizer(double optimizer);
  bool EndsStep(double optimizer);
  void LearnLayout();

  std::optional<double> now_;
  StepRecord step_;
  StepRecord before_batch_;  // The step as it stood when the latest batch was asked for.
  double unclaimed_ = 0;     // Since the last phase ended.
  double since_gradient_ = 0;

  bool in_data_ = false;
  bool in_forward_ = false;
  bool in_backward_ = false;
  bool in_optimizer_ = false;
  bool in_collective_ = false;
  size_t open_use_ = 0;
  bool in_norm_ = false;
  bool in_save_ = false;
  bool exchanges_ = false;
  bool batch_is_open_ = false;  // Fetched, with no backward yet.
  bool batch_is_validation_ = false;
  bool follows_open_batch_ = false;
  int batches_ahead_ = 0;              // The Hugging Face Trainer fetches all micro-batches of an update first.
  int first_fetches_ = 0;              // Still to end: that which starts a loader, and that of its first batch.
  std::deque<double> waiting_tokens_;  // Of the batches that have had no backward.
  double batch_tokens_ = 0;
  bool discard_ = false;

  std::optional<double> anchor_;  // The optimizer whose step ends a step.
  int updates_without_anchor_ = 0;

  std::vector<double> gradient_bytes_;
  std::vector<double> ready_;  // By number; negative if not seen in this step.
  std::optional<size_t> latest_gradient_;
  std::set<size_t> last_of_a_backward_;
  GradientLayout layout_;
  std::vector<size_t> marked_;
};

}  // namespace paceline
