// rotation.h's arithmetic on vectors. vector_codec.cc includes this once for each instruction set.
//
// A block takes three passes, each in registers: the six narrow stages on each quarter; the two wide stages of both
// transforms, with the flips between; and the narrow stages again.

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));
constexpr int kQuarters = 4;
constexpr int kQuarterValues = kRotatedValues / kQuarters;
constexpr int kQuarterVectors = kQuarterValues / kLanes;
constexpr int kRowVectors = kColumns / kLanes;

struct alignas(64) RotationTables {
  float signs[256][kColumns];        // For each byte of flips.
  float transformed[256][kColumns];  // Those signs, after the three stages inside a row.
  float fixed[kRotatedValues];       // The first rotation's signs, with the gain.

  RotationTables() {
    for (unsigned flips = 0; flips < 256; ++flips) {
      for (unsigned column = 0; column < kColumns; ++column) {
        signs[flips][column] = Flip(1, flips, static_cast<int>(column));
        transformed[flips][column] = 0;
        for (unsigned term = 0; term < kColumns; ++term)
          transformed[flips][column] += (std::popcount(term & column) + (flips >> term)) % 2 == 0 ? 1 : -1;
      }
    }
    for (int i = 0; i < kRotatedValues; ++i)
      fixed[i] = Flip(kRotationGain, FlipsOf(kFixedKey, i / kColumns), i % kColumns);
  }
};

const RotationTables& Tables() {
  static const RotationTables tables;
  return tables;
}

// The stages between kCount vectors, from those that are kStride apart.
template <int kCount, int kStride = 1>
HWY_INLINE void Butterflies(FloatVector* vectors) {
  if constexpr (kStride < kCount) {
    HWY_UNROLL(16)
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int i = pair / kStride * 2 * kStride + pair % kStride;
      const FloatVector low = vectors[i];
      vectors[i] = hn::Add(low, vectors[i + kStride]);
      vectors[i + kStride] = hn::Sub(low, vectors[i + kStride]);
    }
    Butterflies<kCount, 2 * kStride>(vectors);
  }
}

// A product with a sign is exact, so it makes no difference whether MulAdd is fused.
HWY_INLINE void NarrowStages([[maybe_unused]] const RotationTables& tables, FloatVector* quarter) {
#if HWY_TARGET != HWY_SCALAR
  HWY_UNROLL(16)
  for (int i = 0; i < kQuarterVectors; ++i) {
    FloatVector& v = quarter[i];
    v = hn::MulAdd(v, hn::Load(Floats(), tables.signs[0xaa]), hn::Shuffle2301(v));
    v = hn::MulAdd(v, hn::Load(Floats(), tables.signs[0xcc]), hn::Shuffle1032(v));
    if constexpr (kLanes == 8)
      v = hn::MulAdd(v, hn::Load(Floats(), tables.signs[0xf0]), hn::ConcatLowerUpper(Floats(), v, v));
  }
#endif
  Butterflies<kQuarterVectors>(quarter);
}

HWY_INLINE void LoadQuarter(const float* values, FloatVector* quarter) {
  HWY_UNROLL(16)
  for (int i = 0; i < kQuarterVectors; ++i) quarter[i] = hn::Load(Floats(), values + i * kLanes);
}

HWY_INLINE void StoreQuarter(const FloatVector* quarter, float* values) {
  HWY_UNROLL(16)
  for (int i = 0; i < kQuarterVectors; ++i) hn::Store(quarter[i], Floats(), values + i * kLanes);
}

struct Flips {
  unsigned char rows[kRotatedRows];

  explicit Flips(unsigned key) {
    for (int row = 0; row < kRotatedRows; row += 4) {
      const unsigned word = FlipsOfFourRows(key, row);
      std::memcpy(rows + row, &word, sizeof word);
    }
  }
  HWY_INLINE FloatVector SignsAt(const RotationTables& tables, int i) const {
    return hn::Load(Floats(), tables.signs[rows[i / kColumns]] + i % kColumns);
  }
};

// Adds up a block's terms in the format's order.
class BlockSum {
 public:
  HWY_INLINE void AddQuarter(int number, FloatVector* terms) {
    HWY_UNROLL(3)
    for (int stride = kRowVectors; stride < kQuarterVectors; stride *= 2) {
      HWY_UNROLL(4)
      for (int row = 0; row < kQuarterVectors; row += 2 * stride) {
        for (int i = row; i < row + kRowVectors; ++i) terms[i] = hn::Add(terms[i], terms[i + stride]);
      }
    }
    std::copy_n(terms, kRowVectors, rows_[number]);
  }

  HWY_INLINE float Total() const {
    HWY_ALIGN float columns[kColumns];
    for (int i = 0; i < kRowVectors; ++i) {
      hn::Store(hn::Add(hn::Add(rows_[0][i], rows_[1][i]), hn::Add(rows_[2][i], rows_[3][i])), Floats(),
                columns + i * kLanes);
    }
    return SumOfColumns(columns);
  }

 private:
  FloatVector rows_[kQuarters][kRowVectors];
};

// Returns the squared norm.
template <ValueType kType>
HWY_INLINE float Rotate(const RotationTables& tables, const Stored<kType>* values, const Flips& flips, float* block) {
  FloatVector quarter[kQuarterVectors];
  for (int first = 0; first < kRotatedValues; first += kQuarterValues) {
    Prefetch<kQuarterValues * sizeof *values>(values + first);
    HWY_UNROLL(16)
    for (int i = 0; i < kQuarterVectors; ++i) {
      const int at = first + i * kLanes;
      quarter[i] = hn::Mul(Load<kType>(values + at), hn::Load(Floats(), tables.fixed + at));
    }
    NarrowStages(tables, quarter);
    StoreQuarter(quarter, block + first);
  }
  HWY_UNROLL(8)
  for (int first = 0; first < kQuarterValues; first += kLanes) {
    FloatVector wide[kQuarters];
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) wide[i] = hn::Load(Floats(), block + first + i * kQuarterValues);
    Butterflies<kQuarters>(wide);
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) wide[i] = hn::Mul(wide[i], flips.SignsAt(tables, first + i * kQuarterValues));
    Butterflies<kQuarters>(wide);
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) hn::Store(wide[i], Floats(), block + first + i * kQuarterValues);
  }
  BlockSum squares;
  for (int number = 0; number < kQuarters; ++number) {
    LoadQuarter(block + number * kQuarterValues, quarter);
    NarrowStages(tables, quarter);
    StoreQuarter(quarter, block + number * kQuarterValues);
    HWY_UNROLL(16)
    for (FloatVector& value : quarter) value = hn::Mul(value, value);
    squares.AddQuarter(number, quarter);
  }
  return squares.Total();
}

// The bits of the quarter's vector with this number, in its row's byte.
HWY_INLINE void AddBits(hn::Mask<Floats> mask, int number, unsigned char* rows) {
  uint8_t bits[8];
  hn::StoreMaskBits(Floats(), mask, bits);
  unsigned char& row = rows[number / kRowVectors];
  row = number % kRowVectors == 0 ? bits[0] : row | bits[0] << number % kRowVectors * kLanes;
}

template <int kBits>
HWY_INLINE void RoundRotated(const float* block, float squared_norm, unsigned char* record) {
  if (!HasCodes(squared_norm)) {
    std::memset(record, 0, RotatedRecordBytes(kBits));
    return StoreScale(ScaleWithoutCodes(squared_norm), record);
  }
  const FloatVector boundary = hn::Set(Floats(), SquaredBoundaryOf(squared_norm));
  BlockSum product;
  for (int number = 0; number < kQuarters; ++number) {
    unsigned char* rows = record + kScaleBytes + number * kRows;
    FloatVector terms[kQuarterVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kQuarterVectors; ++i) {
      const FloatVector value = hn::Load(Floats(), block + number * kQuarterValues + i * kLanes);
      const auto is_negative = hn::Lt(value, hn::Zero(Floats()));
      AddBits(is_negative, i, rows);
      terms[i] = hn::Abs(value);
      if constexpr (kBits == 2) {
        const auto is_inner = hn::Lt(hn::Mul(value, value), boundary);
        AddBits(hn::Xor(is_negative, is_inner), i, rows + kRotatedRows);
        terms[i] =
            hn::Mul(terms[i], hn::IfThenElse(is_inner, hn::Set(Floats(), kInnerLevel), hn::Set(Floats(), kOuterLevel)));
      }
    }
    product.AddQuarter(number, terms);
  }
  StoreScale(RotatedScaleOf(squared_norm, product.Total()), record);
}

template <ValueType kType, int kBits>
void EncodeRotatedSegment(const Segment segment, const void* all_values, unsigned seed, unsigned char* wire) {
  const RotationTables& tables = Tables();
  const Stored<kType>* values = static_cast<const Stored<kType>*>(all_values) + segment.first_value;
  const long long whole_blocks = segment.values / kRotatedValues;
  StoreSeed(segment, seed, wire);
  for (long long index = 0; index < whole_blocks; ++index, values += kRotatedValues) {
    HWY_ALIGN float block[kRotatedValues];
    const float squared_norm = Rotate<kType>(tables, values, Flips(KeyOf(segment, index, seed)), block);
    RoundRotated<kBits>(block, squared_norm, wire + RotatedPlaceOf(segment, index));
  }
  if (segment.values % kRotatedValues != 0) EncodeRotatedBlock(segment, whole_blocks, all_values, kType, seed, wire);
}

// A level is a sum of the planes' signs, so a table gives its row's own three stages.
template <int kBits>
HWY_INLINE void TransformLevels(const RotationTables& tables, const unsigned char* record, float* block) {
  for (int first = 0; first < kRotatedValues; first += kQuarterValues) {
    FloatVector quarter[kQuarterVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kQuarterVectors; ++i) {
      const unsigned char* signs = record + kScaleBytes + first / kColumns + i / kRowVectors;
      const int column = i % kRowVectors * kLanes;
      quarter[i] = hn::Load(Floats(), tables.transformed[signs[0]] + column);
      if constexpr (kBits == 2) {
        const FloatVector second = hn::Load(Floats(), tables.transformed[signs[kRotatedRows]] + column);
        quarter[i] = hn::MulAdd(quarter[i], hn::Set(Floats(), (kOuterLevel + kInnerLevel) / 2),
                                hn::Mul(second, hn::Set(Floats(), (kOuterLevel - kInnerLevel) / 2)));
      }
    }
    Butterflies<kQuarterVectors, kRowVectors>(quarter);
    StoreQuarter(quarter, block + first);
  }
}

// After the last source come the wide stages of the sums.
HWY_INLINE void AddUnflipped(const RotationTables& tables, const float* block, const Flips& flips, float step,
                             bool is_first, bool is_last, float* sums) {
  HWY_UNROLL(8)
  for (int first = 0; first < kQuarterValues; first += kLanes) {
    FloatVector wide[kQuarters];
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) wide[i] = hn::Load(Floats(), block + first + i * kQuarterValues);
    Butterflies<kQuarters>(wide);
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) {
      const int at = first + i * kQuarterValues;
      wide[i] = hn::Mul(wide[i], hn::Mul(flips.SignsAt(tables, at), hn::Set(Floats(), step)));
      if (!is_first) wide[i] = hn::Add(hn::Load(Floats(), sums + at), wide[i]);
    }
    if (is_last) Butterflies<kQuarters>(wide);
    HWY_UNROLL(4)
    for (int i = 0; i < kQuarters; ++i) hn::Store(wide[i], Floats(), sums + first + i * kQuarterValues);
  }
}

template <ValueType kType, int kBits>
void DecodeSumRotatedSegment(const Segment segment, const Sources sources, void* all_values) {
  const RotationTables& tables = Tables();
  Stored<kType>* values = static_cast<Stored<kType>*>(all_values) + segment.first_value;
  const long long whole_blocks = segment.values / kRotatedValues;
  for (long long index = 0; index < whole_blocks; ++index, values += kRotatedValues) {
    HWY_ALIGN float block[kRotatedValues];
    HWY_ALIGN float sums[kRotatedValues];
    for (int source = 0; source < sources.count; ++source) {
      const unsigned char* wire = sources.wire + source * sources.stride;
      const unsigned char* record = wire + RotatedPlaceOf(segment, index);
      const Flips flips(KeyOf(segment, index, LoadSeed(segment, wire)));
      TransformLevels<kBits>(tables, record, block);
      AddUnflipped(tables, block, flips, RotatedStepOf(record, sources.factor), source == 0,
                   source + 1 == sources.count, sums);
    }
    for (int first = 0; first < kRotatedValues; first += kQuarterValues) {
      Prefetch<kQuarterValues * sizeof *values>(values + first);
      FloatVector quarter[kQuarterVectors];
      LoadQuarter(sums + first, quarter);
      NarrowStages(tables, quarter);
      HWY_UNROLL(16)
      for (int i = 0; i < kQuarterVectors; ++i) {
        const int at = first + i * kLanes;
        Store<kType>(hn::Mul(quarter[i], hn::Load(Floats(), tables.fixed + at)), values + at);
      }
    }
  }
  if (segment.values % kRotatedValues != 0) DecodeSumRotatedBlock(segment, whole_blocks, sources, kType, all_values);
}
