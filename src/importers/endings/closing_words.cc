// A script's last words, where they alone do not say that it is done. The ending tracker holds them against its steps.

#include "base/text.h"
#include "importers/endings/rules.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

constexpr int kClosingLines = 20;  // A few results may follow.

class ClosingWordsImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        R"([Tt]raining (?:[Tt]ime|took):? +\d|[Tt]rain\]? (?:done|finished|completed?)\b)"
        "|训练完成|训练结束|학습 완료|Treinamento conclu|Entrenamiento (?:completado|finalizado)|Training abgeschlossen"
        R"(|W&B process to finish\.\.\. \(success)",
        R"([Ss]aved|已保存|Best |Final |Test [Aa]cc|^Done)",
        R"((?:Start|Starting|Running) [Tt]raining\W*(?:$|fold|model|for )|\*\*\* Training )",
        R"(train_runtime|Trainer.fit. stopped|[Tt]raining (?:\w+ )?(?:[Cc]omplete|[Ff]inished|[Dd]one)|(?:[Ff]inished|[Dd]one) [Tt]raining)"};
  }

  bool InBlock() const override { return words_ == 1 && lines_left_ > 0; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (InBlock() && !line.text.starts_with("wandb:") && !Trim(line.text).empty()) --lines_left_;
    if (!triggered.empty() && triggered.back() == kAnnouncement) {
      if (first_announcement_line_ == 0) first_announcement_line_ = line.origin.line;
      announcement_ = KeptLine(line);
    }
    if (!triggered.empty() && triggered.back() == kTrainingEnds) announcement_ = {};
    if (!triggered.empty() && triggered[0] == kResult) result_ = KeptLine(line);
    if (!triggered.empty() && triggered[0] == kWords && words_ < 2 && ++words_ == 1) first_words_ = KeptLine(line);
    return kNotMine;
  }

  // Words that come twice are about a part of the job.
  void Finish() override {
    if (InBlock()) (*first_words_).Emit(EventOf(Hint::kClosingWords));
    if (!announcement_.empty() && (*announcement_).origin.line > first_announcement_line_ + kClosingLines)
      (*announcement_).Emit(EventOf(Hint::kTrainsAgain));
    if (!result_.empty()) (*result_).Emit(EventOf(Hint::kResult));
  }

 private:
  enum Trigger { kWords, kResult, kAnnouncement, kTrainingEnds };

  int words_ = 0;
  int lines_left_ = kClosingLines;
  KeptLine first_words_;
  KeptLine result_;
  KeptLine announcement_;
  int64_t first_announcement_line_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakeClosingWordsImporter() { return std::make_unique<ClosingWordsImporter>(); }

}  // namespace paceline
