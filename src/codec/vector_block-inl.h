// block.h's arithmetic on vectors of columns. vector_codec.cc includes this once for each instruction set.

template <int kBits, int kRow = 0>
HWY_INLINE void Pack(const WordVector* codes, WordVector* words) {
  constexpr int kWord = kRow * kBits / 32;
  constexpr int kShift = kRow * kBits % 32;
  words[kWord] = kShift == 0 ? codes[kRow] : hn::Or(words[kWord], hn::ShiftLeft<kShift>(codes[kRow]));
  if constexpr (kShift + kBits > 32) words[kWord + 1] = hn::ShiftRight<32 - kShift>(codes[kRow]);
  if constexpr (kRow + 1 < kRows) Pack<kBits, kRow + 1>(codes, words);
}

template <int kBits, int kRow = 0>
HWY_INLINE void Unpack(const WordVector* words, WordVector* codes) {
  constexpr int kWord = kRow * kBits / 32;
  constexpr int kShift = kRow * kBits % 32;
  WordVector code = hn::ShiftRight<kShift>(words[kWord]);
  if constexpr (kShift + kBits > 32) code = hn::Or(code, hn::ShiftLeft<32 - kShift>(words[kWord + 1]));
  codes[kRow] = hn::And(code, Word((1 << kBits) - 1));
  if constexpr (kRow + 1 < kRows) Unpack<kBits, kRow + 1>(words, codes);
}

template <ValueType kType>
HWY_INLINE unsigned FindScale(const Stored<kType>* values) {
  WordVector largest = Word(0);
  HWY_UNROLL(8)
  for (size_t i = 0; i < kBlockValues; i += hn::Lanes(Floats()))
    largest = hn::Max(largest, hn::And(BitsOf(Load<kType>(values + i)), Word(kMagnitudeMask)));
  return ScaleOf(hn::GetLane(hn::MaxOfLanes(Words(), largest)));
}

template <ValueType kType, int kBits>
HWY_INLINE void EncodeRecord(const Stored<kType>* values, unsigned scale, Dither dither, unsigned char* record) {
  static constexpr Stored<kType> kZeros[kBlockValues] = {};
  const bool is_finite = scale != kNanScale;
  if (!is_finite) values = kZeros;
  const FloatVector gain = hn::Set(Floats(), is_finite ? GainOf(scale, kBits) : 0);
  StoreScale(scale, record);
  for (int column = 0; column < kColumns; column += static_cast<int>(hn::Lanes(Floats()))) {
    WordVector noise = hn::Add(Word(dither.start), hn::Mul(hn::Iota(Words(), column), Word(dither.stride)));
    WordVector codes[kRows];
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const auto steps = hn::ConvertTo(Signed(), hn::Mul(Load<kType>(values + row * kColumns + column), gain));
      const WordVector raised = hn::Add(hn::BitCast(Words(), steps), Word(1U << (kBits - 1 + kFractionBits)));
      codes[row] = hn::ShiftRight<kFractionBits>(hn::Add(raised, hn::ShiftRight<32 - kFractionBits>(noise)));
      noise = hn::Add(noise, Word(kColumns * dither.stride));
    }
    WordVector words[4];
    Pack<kBits>(codes, words);
    HWY_UNROLL(4)
    for (int word = 0; word < kBits / 4; ++word)
      StoreBytes(words[word], Words(), record + PlaceOf(column, 4 * word, kBits));
    if constexpr (kBits == 6) StoreBytes(Narrow(words[1]), Halves(), record + PlaceOf(column, 4, kBits));
  }
}

template <ValueType kType, int kBits>
void EncodeSegment(const Segment segment, const void* all_values, unsigned seed, unsigned char* wire) {
  const Stored<kType>* values = static_cast<const Stored<kType>*>(all_values) + segment.first_value;
  unsigned char* record = wire + segment.first_byte;
  const long long whole_blocks = segment.values / kBlockValues;
  if constexpr (kBits == kExactBits) {
    for (long long i = 0; i < whole_blocks * kBlockValues; i += static_cast<long long>(hn::Lanes(Floats())))
      StoreBytes(Load<kType>(values + i), Floats(), record + 4 * i);
  } else if (whole_blocks > 0) {
    // A scale is the end of a long chain of instructions, so it is found one block ahead.
    unsigned scale = FindScale<kType>(values);
    for (long long block = 0; block < whole_blocks; ++block, values += kBlockValues, record += RecordBytes(kBits)) {
      Prefetch<kBlockValues * sizeof *values>(values);
      const unsigned next_scale = block + 1 < whole_blocks ? FindScale<kType>(values + kBlockValues) : 0;
      EncodeRecord<kType, kBits>(values, scale, DitherOf(seed, segment.first_block + block), record);
      scale = next_scale;
    }
  }
  if (segment.values % kBlockValues != 0)
    EncodeBlock(segment, segment.first_block + whole_blocks, all_values, kType, seed, wire);
}

// The rows of the columns from `column` on.
template <int kBits>
HWY_INLINE void DecodeColumns(const unsigned char* record, int column, float factor, FloatVector* rows) {
  if constexpr (kBits == kExactBits) {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const int byte = 4 * (row * kColumns + column);
      rows[row] = hn::Mul(LoadBytes(Floats(), record + byte), hn::Set(Floats(), factor));
    }
  } else {
    WordVector words[4];
    HWY_UNROLL(4)
    for (int word = 0; word < kBits / 4; ++word)
      words[word] = LoadBytes(Words(), record + PlaceOf(column, 4 * word, kBits));
    if constexpr (kBits == 6)
      words[1] = hn::PromoteTo(Words(), LoadBytes(Halves(), record + PlaceOf(column, 4, kBits)));
    WordVector codes[kRows];
    Unpack<kBits>(words, codes);
    const FloatVector step = hn::Set(Floats(), StepOf(record[0] | record[1] << 8, kBits, factor));
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row)
      rows[row] = hn::Mul(ToFloats(hn::Sub(codes[row], Word(1 << (kBits - 1)))), step);
  }
}

template <ValueType kType, int kBits>
void DecodeSumSegment(const Segment segment, const Sources sources, void* all_values) {
  Stored<kType>* values = static_cast<Stored<kType>*>(all_values) + segment.first_value;
  const unsigned char* record = sources.wire + segment.first_byte;
  const long long whole_blocks = segment.values / kBlockValues;
  for (long long block = 0; block < whole_blocks; ++block, values += kBlockValues, record += RecordBytes(kBits)) {
    Prefetch<kBlockValues * sizeof *values>(values);
    for (int source = 0; source < sources.count; ++source)
      Prefetch<kBlockValues * kBits / 8>(record + source * sources.stride);
    for (int column = 0; column < kColumns; column += static_cast<int>(hn::Lanes(Floats()))) {
      FloatVector sums[kRows];
      DecodeColumns<kBits>(record, column, sources.factor, sums);
      for (int source = 1; source < sources.count; ++source) {
        FloatVector rows[kRows];
        DecodeColumns<kBits>(record + source * sources.stride, column, sources.factor, rows);
        HWY_UNROLL(8)
        for (int row = 0; row < kRows; ++row) sums[row] = hn::Add(sums[row], rows[row]);
      }
      HWY_UNROLL(8)
      for (int row = 0; row < kRows; ++row) Store<kType>(sums[row], values + row * kColumns + column);
    }
  }
  for (int i = 0; i < segment.values % kBlockValues; ++i)
    DecodeSumValue(segment, segment.first_block + whole_blocks, i, sources, kType, all_values);
}
