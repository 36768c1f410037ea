#include "analysis/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "model/layout_facts.h"

namespace paceline {
namespace {

// What the facts say of one axis.
struct Axis {
  const Fact<Quantity>* fact = nullptr;  // The largest size on the most trusted basis.
  bool is_disputed = false;
  bool is_unread = false;
  bool takes_rest = false;

  int size() const { return fact == nullptr ? 1 : ToInt(fact->value.value); }
};

Axis ReadAxis(const Run& run, Measure measure, Basis least) {
  Axis axis;
  for (const Fact<Quantity>& fact : run.facts.Of<Quantity>()) {
    if (fact.value.measure != measure || fact.basis < least) continue;
    axis.is_unread |= fact.value.value == kUnreadSize;
    axis.takes_rest |= fact.value.value == kRemainingRanks;
    if (fact.value.value < 1 || (axis.fact != nullptr && fact.basis < axis.fact->basis)) continue;
    const bool is_more_trusted = axis.fact == nullptr || fact.basis > axis.fact->basis;
    axis.is_disputed = !is_more_trusted && (axis.is_disputed || fact.value.value != axis.fact->value.value);
    if (is_more_trusted || fact.value.value > axis.fact->value.value) axis.fact = &fact;
  }
  if (axis.fact != nullptr) axis.is_unread = axis.takes_rest = false;
  return axis;
}

// The most trusted stage. Of a job's several engines, such as a policy and its frozen reference, the highest.
const Fact<Quantity>* FindZeroStage(const Run& run, Basis least) {
  const Fact<Quantity>* best = nullptr;
  for (const Fact<Quantity>& fact : run.facts.Of<Quantity>()) {
    if (fact.value.measure != Measure::kZeroStage || fact.basis < least) continue;
    if (best == nullptr || std::pair(fact.basis, fact.value.value) > std::pair(best->basis, best->value.value))
      best = &fact;
  }
  return best;
}

// The first of the names that the run has.
const Fact<Setting>* FindName(const Run& run, std::initializer_list<std::string_view> names, Basis least) {
  for (const std::string_view name : names) {
    for (const Fact<Setting>& fact : run.facts.Of<Setting>()) {
      if (fact.basis >= least && fact.value.key == kParallelism && fact.value.value == name) return &fact;
    }
  }
  return nullptr;
}

// Where DDP was seen running, as opposed to asked for.
const Source* FindDdpAtWork(const Run& run) {
  for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
    if (recording.value.total.exchanges > 0) return &recording.source;
  }
  for (const Fact<SharedTrace>& trace : run.facts.Of<SharedTrace>()) {
    if (trace.value->exchanges > 0) return &trace.source;
  }
  if (const Fact<Setting>* name = FindName(run, {kDdp}, Basis::kMeasured)) return &name->source;
  const Fact<Event>* warning = run.facts.Find(EventKind::kUnusedParametersWarning);
  return warning == nullptr ? nullptr : &warning->source;
}

class LayoutFacts {
 public:
  explicit LayoutFacts(const Run& run) : run_(run), ddp_(FindDdpAtWork(run)) {
    // A running DDP refutes a sentence about any other technique. It also refutes a config that asks for sharding,
    // but not one that asks for model parallelism, with which it combines.
    const Basis for_model = ddp_ != nullptr ? Basis::kConfigured : Basis::kStated;
    const Basis for_data = ddp_ != nullptr ? Basis::kMeasured : Basis::kStated;
    replicate_ = ReadAxis(run, Measure::kReplicateSize, Basis::kStated);
    shard_ = ReadAxis(run, Measure::kShardSize, for_data);
    tensor_ = ReadAxis(run, Measure::kTensorSize, for_model);
    pipeline_ = ReadAxis(run, Measure::kPipelineSize, for_model);
    context_ = ReadAxis(run, Measure::kContextSize, for_model);
    expert_ = ReadAxis(run, Measure::kExpertSize, for_model);
    stage_ = FindZeroStage(run, for_data);
    sharding_ = FindName(run, {kHybridSharding, kFsdp, kZero, kDistributedOptimizer, kFsdpOrZero}, for_data);
    // A stage of 0 outweighs the name of a config file, or a sentence.
    if (stage_ != nullptr && !HasZero() && sharding_ != nullptr && sharding_->value.value == kZero &&
        sharding_->basis <= stage_->basis && sharding_->basis != Basis::kMeasured)
      sharding_ = nullptr;
    if (stage_ == nullptr && sharding_ == nullptr) deepspeed_ = FindName(run, {kDeepSpeed}, for_data);
    unsized_ = FindName(run, {kOtherSplit, kFsdpOrTensorParallelism, kUnrecordedDeepSpeed}, for_model);
    if (unsized_ == nullptr && tensor_.fact == nullptr) unsized_ = FindName(run, {kTensorParallelism}, for_model);
    if (unsized_ == nullptr && pipeline_.fact == nullptr) unsized_ = FindName(run, {kPipelineParallelism}, for_model);
    if (const Fact<Setting>* asked = FindName(run, {kDdp}, Basis::kStated); ddp_ == nullptr && asked != nullptr)
      ddp_ = &asked->source;
  }

  Parallelism Conclude() const {
    const std::optional<ParallelLayout> layout = Sizes();
    if (std::optional<Parallelism> split = AsModelParallel(layout)) return *std::move(split);
    if (layout ? layout->shard > 1 : Shards()) return AsSharded(layout);
    if (deepspeed_ != nullptr && !layout) return {.name = std::string(kDeepSpeed), .source = deepspeed_->source};
    if (!layout && replicate_.fact != nullptr) {
      if (ddp_ == nullptr || !(run_.announced_size > replicate_.size())) return {};
      return {Strategy::kModelParallel, "DDP on a subgroup of its ranks", std::nullopt, replicate_.fact->source};
    }
    if (!layout && (!FillsWithReplicas() || IsAny(&Axis::is_unread) || IsAny(&Axis::is_disputed))) return {};
    return {Strategy::kDataParallel, std::string(ddp_ != nullptr ? kDdp : "data parallelism"), layout, DataSource()};
  }

 private:
  bool IsAny(bool Axis::*state) const {
    return std::ranges::any_of(std::array{&replicate_, &shard_, &tensor_, &pipeline_, &context_, &expert_},
                               [&](const Axis* axis) { return axis->*state; });
  }
  bool HasZero() const { return stage_ != nullptr && stage_->value.value > 0; }
  bool Shards() const {
    return shard_.fact != nullptr ? shard_.size() > 1 : shard_.takes_rest || HasZero() || sharding_ != nullptr;
  }
  // Whether the ranks that no axis claims are known to be data-parallel.
  bool FillsWithReplicas() const {
    return replicate_.fact == nullptr && (replicate_.takes_rest || stage_ != nullptr || ddp_ != nullptr);
  }

  std::optional<ParallelLayout> Sizes() const {
    if (unsized_ != nullptr || IsAny(&Axis::is_disputed)) return std::nullopt;
    if (sharding_ != nullptr && sharding_->value.value == kHybridSharding && shard_.fact == nullptr &&
        replicate_.fact == nullptr)
      return std::nullopt;
    ParallelLayout layout{replicate_.size(), shard_.size(),   tensor_.size(),
                          pipeline_.size(),  context_.size(), expert_.size()};
    // Experts are spread over the ranks of the other axes, so their size is no factor.
    const double claimed = 1.0 * layout.replicate * layout.shard * layout.tensor * layout.pipeline * layout.context;
    const bool has_data_size = (replicate_.fact != nullptr || shard_.fact != nullptr) && !shard_.takes_rest;
    if (!run_.world_size && (!has_data_size || IsAny(&Axis::is_unread) || claimed != ToInt(claimed)))
      return std::nullopt;
    const int world = run_.world_size.value_or(ToInt(claimed));
    if (claimed > world || world % ToInt(claimed) != 0 || layout.expert > world) return std::nullopt;
    if (const int rest = world / ToInt(claimed); rest > 1) {
      if (IsAny(&Axis::is_unread) || !(shard_.takes_rest || FillsWithReplicas())) return std::nullopt;
      (shard_.takes_rest ? layout.shard : layout.replicate) = rest;
    } else if (claimed == 1 && !has_data_size && !shard_.takes_rest && !FillsWithReplicas()) {
      return std::nullopt;  // Nothing is said.
    }
    if (layout.replicate == 1 || shard_.fact != nullptr || shard_.takes_rest) return layout;
    // Most trainers give one data-parallel size, and say elsewhere whether they shard along it.
    if (deepspeed_ != nullptr || (sharding_ != nullptr && sharding_->value.value == kHybridSharding))
      return std::nullopt;
    if (Shards()) std::swap(layout.replicate, layout.shard);
    return layout;
  }

  std::optional<Parallelism> AsModelParallel(const std::optional<ParallelLayout>& layout) const {
    Parallelism found{.strategy = Strategy::kModelParallel, .layout = layout};
    if (unsized_ != nullptr) return Parallelism{found.strategy, unsized_->value.value, layout, unsized_->source};
    std::vector<std::string> names;
    for (const auto& [name, axis] : {std::pair("tensor", &tensor_), std::pair("pipeline", &pipeline_),
                                     std::pair("context", &context_), std::pair("expert", &expert_)}) {
      if (axis->size() == 1) continue;
      names.emplace_back(name);
      if (!found.source) found.source = axis->fact->source;
    }
    if (names.empty()) return std::nullopt;
    found.name = names.back() + " parallelism";
    names.pop_back();
    if (!names.empty()) found.name = Join(names, ", ") + " and " + found.name;
    return found;
  }

  Parallelism AsSharded(const std::optional<ParallelLayout>& layout) const {
    if (HasZero())
      return {Strategy::kSharded, fmt::format("ZeRO stage {:.0f}", stage_->value.value), layout, stage_->source,
              ToInt(stage_->value.value)};
    const std::string_view name = layout && layout->replicate > 1 ? kHybridSharding
                                  : sharding_ != nullptr          ? std::string_view(sharding_->value.value)
                                                                  : kFsdp;
    return {Strategy::kSharded, std::string(name), layout, sharding_ != nullptr ? sharding_->source : DataSource()};
  }

  std::optional<Source> DataSource() const {
    for (const Fact<Quantity>* fact : {shard_.fact, replicate_.fact, run_.facts.Find(Measure::kShardSize),
                                       run_.facts.Find(Measure::kReplicateSize), stage_}) {
      if (fact != nullptr) return fact->source;
    }
    return ddp_ == nullptr ? std::nullopt : std::optional(*ddp_);
  }

  const Run& run_;
  const Source* ddp_;
  Axis replicate_, shard_, tensor_, pipeline_, context_, expert_;
  const Fact<Quantity>* stage_ = nullptr;
  const Fact<Setting>* sharding_ = nullptr;
  const Fact<Setting>* deepspeed_ = nullptr;  // Set only if nothing says whether it shards.
  const Fact<Setting>* unsized_ = nullptr;    // A kind of model parallelism whose size is not given.
};

}  // namespace

Parallelism LayoutOf(const Run& run) { return LayoutFacts(run).Conclude(); }

void CountSharedBatchesOnce(const Parallelism& parallelism, Run& run) {
  const std::optional<ParallelLayout>& layout = parallelism.layout;
  if (parallelism.strategy != Strategy::kModelParallel || !run.global_batch || (layout && layout->RanksPerBatch() == 1))
    return;
  const Fact<Quantity>* given = run.facts.Find(Measure::kGlobalBatch);
  const bool is_recorded = !run.facts.Of<Recording>().empty() && (given == nullptr || given->basis != Basis::kFlag);
  if (!is_recorded && (given != nullptr || run.facts.Has(EventKind::kBatchIsGlobal))) return;
  const std::optional<double> step = run.seconds[Phase::kStep];
  const bool gave_rate = step && run.samples_per_second == *run.global_batch / *step;
  // A recording counts the batches of a step. A log's batch may be one of several micro-batches.
  run.global_batch = is_recorded && layout ? std::optional(*run.global_batch / layout->RanksPerBatch()) : std::nullopt;
  if (gave_rate) run.samples_per_second = run.global_batch ? std::optional(*run.global_batch / *step) : std::nullopt;
}

}  // namespace paceline
