// rotation.h on a GPU. A warp takes a block, and a lane one row, which it moves in vectors wherever that is aligned. So
// three stages of a transform are inside a lane, and five are shuffles.

namespace paceline {

PACELINE_SHARED void Transform(Row& row, bool ends_wide) {
  PACELINE_UNROLL
  for (int stage = 0; stage < 8; ++stage) {
    const int stride = StrideOf(stage, ends_wide);
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      const float own = row[i];
      if (stride >= kColumns) {
        row[i] = FromLane(own, stride / kColumns) + ((Lane() & stride / kColumns) != 0 ? -own : own);
      } else if ((i & stride) == 0) {
        row[i] = own + row[i + stride];
        row[i + stride] = own - row[i + stride];
      }
    }
  }
}

PACELINE_SHARED void FlipAndScale(Row& row, unsigned key, float gain) {
  const unsigned flips = FlipsOf(key, Lane());
  PACELINE_UNROLL
  for (int i = 0; i < kColumns; ++i) row[i] *= Flip(gain, flips, i);
}

// In the format's order. Two lanes share out their columns at each of the first stages, which saves most shuffles.
PACELINE_SHARED float SumOfBlock(Row& terms) {
  PACELINE_UNROLL
  for (int stage = 0; stage < 3; ++stage) {
    const int half = kColumns / 2 >> stage;
    const bool is_upper = (Lane() >> stage & 1) != 0;
    PACELINE_UNROLL
    for (int i = 0; i < half; ++i)
      terms[i] = (is_upper ? terms[i + half] : terms[i]) + FromLane(is_upper ? terms[i] : terms[i + half], 1 << stage);
  }
  PACELINE_UNROLL
  for (int stage = 3; stage < 8; ++stage) terms[0] += FromLane(terms[0], 1 << stage % 5);
  return terms[0];
}

template <int kType>
PACELINE_SHARED void EncodeRotatedInWarp(const Segment& segment, long long index, const void* values, unsigned seed,
                                         unsigned char* wire) {
  const long long skipped = index * kRotatedValues + Lane() * kColumns;
  Row row;
  LoadRow<kType>(static_cast<const char*>(values) + (segment.first_value + skipped) * BytesOf(kType),
                 segment.values - skipped, row);
  FlipAndScale(row, kFixedKey, kRotationGain);
  Transform(row, true);
  FlipAndScale(row, KeyOf(segment, index, seed), 1);
  Transform(row, false);

  Row terms;
  PACELINE_UNROLL
  for (int i = 0; i < kColumns; ++i) terms[i] = row[i] * row[i];
  const float squared_norm = SumOfBlock(terms);
  unsigned signs = 0;
  unsigned inner = 0;
  PACELINE_UNROLL
  for (int i = 0; i < kColumns; ++i) {
    const bool is_inner = row[i] * row[i] < SquaredBoundaryOf(squared_norm);
    signs |= static_cast<unsigned>(row[i] < 0) << i;
    inner |= static_cast<unsigned>(is_inner) << i;
    terms[i] = FloatOf(BitsOf(row[i]) & kMagnitudeMask) * (segment.bits == 1 ? 1
                                                           : is_inner        ? kInnerLevel
                                                                             : kOuterLevel);
  }
  const float inner_product = SumOfBlock(terms);
  const bool has_codes = HasCodes(squared_norm);
  unsigned char* record = wire + RotatedPlaceOf(segment, index);
  record[kScaleBytes + Lane()] = static_cast<unsigned char>(has_codes ? signs : 0);
  if (segment.bits == 2)
    record[kScaleBytes + kRotatedRows + Lane()] = static_cast<unsigned char>(has_codes ? signs ^ inner : 0);
  if (Lane() != 0) return;
  StoreScale(has_codes ? RotatedScaleOf(squared_norm, inner_product) : ScaleWithoutCodes(squared_norm), record);
  if (index == 0) StoreSeed(segment, seed, wire);
}

template <int kType>
PACELINE_SHARED void DecodeSumRotatedInWarp(const Segment& segment, long long index, const Sources& sources,
                                            void* values) {
  Row sums = {};
  for (int source = 0; source < sources.count; ++source) {
    const unsigned char* wire = sources.wire + source * sources.stride;
    const unsigned char* record = wire + RotatedPlaceOf(segment, index);
    Row row;
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) row[i] = LevelOf(record, static_cast<int>(segment.bits), Lane(), i);
    Transform(row, true);
    FlipAndScale(row, KeyOf(segment, index, LoadSeed(segment, wire)), RotatedStepOf(record, sources.factor));
    PACELINE_UNROLL
    for (int i = 0; i < kColumns; ++i) sums[i] = source == 0 ? row[i] : sums[i] + row[i];
  }
  Transform(sums, false);
  FlipAndScale(sums, kFixedKey, kRotationGain);
  const long long skipped = index * kRotatedValues + Lane() * kColumns;
  StoreRow<kType>(sums, segment.values - skipped,
                  static_cast<char*>(values) + (segment.first_value + skipped) * BytesOf(kType));
}

}  // namespace paceline
