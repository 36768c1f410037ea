// Loads and stores of values as vectors of floats. vector_codec.cc includes this once for each instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kColumns>;
using Words = hn::RebindToUnsigned<Floats>;
using Signed = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;

constexpr int kPrefetchBytes = 2048;

template <ValueType kType>
using Stored = std::conditional_t<kType == kFloat32, float, uint16_t>;

HWY_INLINE WordVector Word(unsigned value) { return hn::Set(Words(), value); }
HWY_INLINE WordVector BitsOf(FloatVector value) { return hn::BitCast(Words(), value); }
HWY_INLINE FloatVector FloatsOf(WordVector bits) { return hn::BitCast(Floats(), bits); }
HWY_INLINE FloatVector ToFloats(WordVector whole) { return hn::ConvertTo(Floats(), hn::BitCast(Signed(), whole)); }

// For numbers below 2^31, where the signed comparison is right and is one instruction.
HWY_INLINE auto Below(WordVector a, WordVector b) {
  return hn::RebindMask(Words(), hn::Lt(hn::BitCast(Signed(), a), hn::BitCast(Signed(), b)));
}

template <size_t kBytes>
HWY_INLINE void Prefetch(const void* current) {
  HWY_UNROLL(4)
  for (size_t byte = 0; byte < kBytes; byte += 64)
    __builtin_prefetch(static_cast<const char*>(current) + kPrefetchBytes + byte);
}

// Records are aligned to nothing, so they are read and written as bytes.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadBytes(Tag tag, const unsigned char* bytes) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<Tag> lane;
  std::memcpy(&lane, bytes, sizeof lane);
  return hn::Set(tag, lane);
#else
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), bytes));
#endif
}

template <typename Tag>
HWY_INLINE void StoreBytes(hn::Vec<Tag> vector, Tag /*tag*/, unsigned char* bytes) {
#if HWY_TARGET == HWY_SCALAR
  const hn::TFromD<Tag> lane = hn::GetLane(vector);
  std::memcpy(bytes, &lane, sizeof lane);
#else
  const hn::Repartition<uint8_t, Tag> as_bytes;
  hn::StoreU(hn::BitCast(as_bytes, vector), as_bytes, bytes);
#endif
}

HWY_INLINE hn::Vec<Halves> Narrow(WordVector words) { return hn::DemoteTo(Halves(), hn::BitCast(Signed(), words)); }

// Highway's own conversions of halves lose infinities and truncate on some targets.
template <ValueType kType>
HWY_INLINE FloatVector Load(const Stored<kType>* values) {
  if constexpr (kType == kFloat32) {
    return hn::LoadU(Floats(), values);
  } else {
    const WordVector half = hn::PromoteTo(Words(), hn::LoadU(Halves(), values));
    if constexpr (kType == kBfloat16) return FloatsOf(hn::ShiftLeft<16>(half));
    const WordVector magnitude = hn::And(half, Word(0x7fff));
    const WordVector shifted = hn::ShiftLeft<13>(magnitude);
    const WordVector wide =
        hn::IfThenElse(Below(magnitude, Word(0x400)), BitsOf(hn::Mul(ToFloats(magnitude), hn::Set(Floats(), 0x1p-24F))),
                       hn::IfThenElse(Below(magnitude, Word(0x7c00)), hn::Add(shifted, Word(112 << 23)),
                                      hn::Or(shifted, Word(kInfinityBits))));
    return FloatsOf(hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(half, magnitude))));
  }
}

template <ValueType kType>
HWY_INLINE void Store(FloatVector value, Stored<kType>* values) {
  const WordVector magnitude = hn::And(BitsOf(value), Word(kMagnitudeMask));
  const auto is_nan = Below(Word(kInfinityBits), magnitude);
  if constexpr (kType == kFloat32) {
    hn::StoreU(FloatsOf(hn::IfThenElse(is_nan, Word(kNanScale << 16), BitsOf(value))), Floats(), values);
  } else {
    constexpr int kDropped = kType == kBfloat16 ? 16 : 13;
    const WordVector odd = hn::And(hn::ShiftRight<kDropped>(magnitude), Word(1));
    WordVector half = hn::ShiftRight<kDropped>(hn::Add(hn::Add(magnitude, Word((1 << (kDropped - 1)) - 1)), odd));
    if constexpr (kType == kFloat16) {
      const FloatVector point = hn::Set(Floats(), 0.5F);
      half = hn::IfThenElse(Below(magnitude, Word(113 << 23)),
                            hn::Sub(BitsOf(hn::Add(FloatsOf(magnitude), point)), BitsOf(point)),
                            hn::Min(hn::Sub(half, Word(112 << 10)), Word(0x7c00)));
    }
    half = hn::Or(half, hn::ShiftRight<16>(hn::Xor(BitsOf(value), magnitude)));
    hn::StoreU(Narrow(hn::IfThenElse(is_nan, Word(kType == kBfloat16 ? kNanScale : 0x7e00), half)), Halves(), values);
  }
}
