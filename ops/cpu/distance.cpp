// Whether torch's threads run on cores that share a cache. A virtual machine does not say, and may move them at any
// time, so it is measured.
#include <atomic>
#include <chrono>

#include "threads.h"

namespace lgn {

bool threads_are_far_apart() {
  using Clock = std::chrono::steady_clock;
  constexpr int kLines = 64;
  constexpr auto kEvery = std::chrono::milliseconds(50);
  // A line takes tens of nanoseconds from a core on the same die, and over 100 from another.
  constexpr auto kFar = std::chrono::nanoseconds(90) * kLines;
  // A page and a line apart, where no prefetcher follows and no cache set overflows.
  struct Line {
    std::atomic<int> next;
    char padding[4096 + 60];
  };
  static Line lines[kLines];
  static std::atomic<Clock::time_point> measured{};
  static std::atomic<bool> far{false};

  const int64_t threads = torch::stable::get_num_threads();
  if (threads == 1) return false;
  if (Clock::now() - measured.load() < kEvery) return far;
  auto fastest = Clock::duration::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    torch::stable::parallel_for(0, threads, 1, [&](int64_t, int64_t end) {
      for (int i = 0; end == threads && i < kLines; ++i)
        lines[i].next.store((5 * i + 1) % kLines, std::memory_order_relaxed);
    });
    const auto start = Clock::now();
    for (int i = 0, at = 0; i < kLines; ++i) at = lines[at].next.load();
    fastest = std::min(fastest, Clock::now() - start);
  }
  measured = Clock::now();
  return far = fastest > kFar;
}

}  // namespace lgn
