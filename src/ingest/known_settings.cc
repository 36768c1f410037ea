#include "ingest/known_settings.h"

#include <algorithm>
#include <iterator>

#include "base/pattern.h"
#include "base/text.h"
#include "base/vocabulary.h"
#include "importers/job/layout_options.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"

namespace paceline {
namespace {

// NCCL's, torch's, CUDA's and OpenMP's.
constexpr std::string_view kVariableWords =
    "true false on off yes no none all auto default version warn warning info trace abort error fatal detail debug "
    "init coll p shm net graph tuning env alloc call proxy nvls bootstrap reg profile ras ring tree collnet direct "
    "chain pat allreduce allgather broadcast reduce reducescatter ll simple socket ib aws libfabric ofi ucx gib tcp "
    "tls "
    "uv loc nvl pix pxb pxn phb sys af inet mlx roce hfi bnxt re irdma rxe efa bond ibp s f group parallel pci bus id "
    "fastest first lazy eager expandable segments max split size mb garbage collection threshold backend native cuda "
    "malloc async roundup power divisions pinned use host register num threads ptx active passive close spread cores "
    "static dynamic gnu intel recompiles breaks dynamo inductor";
constexpr std::string_view kOptionWords =
    "true false on off yes no none auto nccl gloo mpi cpu cuda gpu torch fp bf tf float bfloat int half full mixed amp "
    "pure o transformer engine ddp spawn fork notebook find unused parameters sharded fully fsdp deepspeed stage "
    "offload zero multi hybrid shard grad op wrap syncbn syncbatchnorm nn";
// Public architectures and their sizes. Any other name of a model may be a project's.
constexpr std::string_view kModelWords =
    "alexnet vgg resnet resnext wide densenet mobilenet efficientnet inception googlenet regnet convnext unet vit deit "
    "swin beit clip dino yolo yolov mask faster rcnn retinanet detr bert roberta albert distilbert deberta electra "
    "bart t gpt neo neox opt bloom llama mistral mixtral qwen gemma phi falcon pythia whisper wav vec dlrm lstm "
    "transformer mlp cnn tiny mini nano small medium base large huge xl xxl patch window cased uncased instruct chat "
    "hf bn b m l s n x v";

class NoSink : public FactSink {
 public:
  void Add(const FactValue& value, const Origin& /*origin*/, Basis /*basis*/) override {
    const auto* setting = std::get_if<Setting>(&value);
    names_model |= setting != nullptr && setting->key == kModel;
  }
  Source SourceOf(int64_t /*line*/, std::string_view /*text*/) const override { return {}; }

  bool names_model = false;
};

// Names or their prefixes, after `^` to exclude them or `=` to match them exactly.
bool IsInterfaceFilter(std::string_view value) {
  static const Pattern name(R"(^(?:[a-z]{1,6}|[a-z]{1,10}\d{1,4}|(?:en|ib|wl)[oPps]\d+(?:[a-z]{1,2}\d{1,3})*)"
                            R"(|(?:br-|veth|enx)[\da-f]*|docker_gwbridge|vmnet|virbr|tailscale)(?:[.:]\d{1,4})?$)");
  return std::ranges::all_of(Split(Trim(value, "^="), ","), [](std::string_view part) { return name.Matches(part); });
}

}  // namespace

bool IsKnownSetting(std::string_view name, std::string_view value) {
  static const Vocabulary variable_words(kVariableWords);
  static const Vocabulary option_words(kOptionWords);
  static const Vocabulary model_words(kModelWords);
  NoSink sink;
  const Line line{.sink = &sink};
  if (EmitVariable(line, name.substr(name.rfind('.') + 1), value, Basis::kStated))
    return name.ends_with("_IFNAME") ? IsInterfaceFilter(value) : variable_words.Covers(value);
  if (!EmitOption(line, name, value, Basis::kStated) && !EmitLayoutOption(line, name, value, Basis::kStated))
    return false;
  return (sink.names_model ? model_words : option_words).Covers(value);
}

std::string WordsOfImporters() {
  std::vector<std::string> texts = {std::string(kVariableWords), std::string(kOptionWords), std::string(kModelWords)};
  for (const auto& importer : MakeImporters()) std::ranges::copy(importer->Triggers(), std::back_inserter(texts));
  return Join(texts, " ");
}

}  // namespace paceline
