/* The integer features of a window of readings, [LGN_READINGS][LGN_CHANNELS]. Each comes as a key: its value less the
 * lowest that it can have. Define first: those two as size_t, a number LGN_<KIND> for each kind, and LGN_KINDS with a bit
 * for each kind that is read. The compiler drops the others. */
#define LGN_IS(name) ((LGN_KINDS >> LGN_##name & 1) && kind == LGN_##name)

/* The loops count bytes down to zero, which is what a Cortex-M0 addresses in one step. No branch in them depends on a
 * reading, so they always take the same time. */
#define LGN_STEP (LGN_CHANNELS * sizeof(int16_t))
#define LGN_AT(x, at) ((int32_t) * (const int16_t*)(const void*)((const uint8_t*)(x) + (at)))

LGN_INLINE size_t lgn_before(size_t at) {
  at -= LGN_STEP;
  LGN_SETTLE(at);
  return at;
}

LGN_APART static int32_t lgn_total(const int16_t* x, size_t at) {
  int32_t total = 0;
  do total += LGN_AT(x, at = lgn_before(at));
  while (at);
  return total;
}

/* The most by which x exceeds the mean; or if `flip` is -1, by which it falls short. */
LGN_APART static uint32_t lgn_farthest(const int16_t* x, int32_t mean, int32_t flip, size_t at) {
  int32_t most = mean ^= flip;
  do {
    const uint32_t lead = (uint32_t)((LGN_AT(x, at = lgn_before(at)) ^ flip) - most);
    most += (int32_t)(lead & ((lead >> 31) - 1));
  } while (at);
  return (uint32_t)(most - mean);
}

/* The sum of |x - y|. A mask of 0 holds y still. */
LGN_APART static uint32_t lgn_distance(const int16_t* x, const int16_t* y, size_t mask, size_t at) {
  uint32_t total = 0;
  do {
    int32_t gap = LGN_AT(x, at = lgn_before(at));
    gap -= LGN_AT(y, at & mask);
    total += (uint32_t)(gap < 0 ? -gap : gap);
  } while (at);
  return total;
}

/* How often just one of x and y exceeds its own level. */
LGN_APART static uint32_t lgn_unlike(const int16_t* x, const int16_t* y, int32_t x_level, int32_t y_level, size_t at) {
  uint32_t count = 0;
  do {
    at = lgn_before(at);
    count += (uint32_t)((x_level - LGN_AT(x, at)) ^ (y_level - LGN_AT(y, at))) >> 31;
  } while (at);
  return count;
}

/* Rounded down. By hand, since some cores cannot divide. */
LGN_INLINE int16_t lgn_mean(int32_t total) {
  const uint32_t whole = (uint32_t)LGN_READINGS << 16;
  uint32_t rest = (uint32_t)total + whole / 2;
  unsigned left;
  if (LGN_READINGS & (LGN_READINGS - 1)) {
    /* The quotient's bits gather below the remainder. */
    for (left = 16; left; --left) {
      if ((rest <<= 1) >= whole) rest -= whole - 1;
    }
  } else {
    rest /= (uint32_t)LGN_READINGS;
  }
  return (int16_t)((int32_t)(rest & 0xffff) + INT16_MIN);
}

/* A record starts with a kind in the low four bits, a channel, and a lag or a second channel. One of the kind
 * LGN_CENTRE fills its channel's place in `means`, for later ones to read. */
LGN_APART static uint32_t lgn_feature(const uint8_t* record, const int16_t* window, int16_t* means) {
  const size_t channel = LGN_READ(record[1]), other = LGN_READ(record[2]);
  const size_t all = LGN_READINGS * LGN_STEP, half = LGN_READINGS / 2;
  const unsigned kind = LGN_READ(record[0]) & 15u;
  const int16_t* const x = window + channel;
  int16_t* const mean = means + channel;
  if (LGN_IS(MOTION)) return lgn_distance(x, x + other * LGN_CHANNELS, SIZE_MAX, all - other * LGN_STEP);
  if (LGN_IS(SPREAD)) return lgn_distance(x, mean, 0, all);
  if (LGN_IS(DIP) || LGN_IS(PEAK)) return lgn_farthest(x, *mean, -(int32_t)LGN_IS(DIP), all);
  if (LGN_IS(ABOVE)) return lgn_unlike(x, x, *mean, INT16_MAX, all);
  if (LGN_IS(CROSSINGS)) return lgn_unlike(x, x + LGN_CHANNELS, *mean, *mean, all - LGN_STEP);
  if (LGN_IS(AGREEMENT)) return (uint32_t)LGN_READINGS - lgn_unlike(x, window + other, *mean, means[other], all);
  if (LGN_IS(TREND)) {
    const int32_t late = lgn_total(x + (LGN_READINGS - half) * LGN_CHANNELS, half * LGN_STEP);
    return (uint32_t)(late - lgn_total(x, half * LGN_STEP)) + (uint32_t)half * UINT16_MAX;
  }
  if (LGN_IS(CENTRE)) *mean = lgn_mean(lgn_total(x, all));
  return (uint32_t)((LGN_IS(MEAN) ? *mean : LGN_AT(x, all - LGN_STEP)) - (int32_t)INT16_MIN);
}
