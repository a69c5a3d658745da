// The hashes that stand in for random numbers in gpuclust/_engine/sweep/sampling.py. A thread owns one draw.
#include "common/base.cuh"

KERNEL draw(int64 count, double step, double scale, int64* draws) {
  const int64 place = thread_index();
  if (place >= count) return;
  uint64 word = place + 1;
  word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ull;
  word = (word ^ word >> 32) * 0xD6E8FEB86659FD93ull;
  draws[place] = int64(double(word >> 16) * scale + double(place) * step);
}
