// Helper threads for the plain libraries. They outlive a call, since starting one takes as long as a thousand samples,
// and unlike OpenMP's they survive a fork.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

class Pool {
 public:
  // Calls work(0) here, and work(1) to work(workers - 1) on whichever helpers arrive before that returns. So `work`
  // must take its tasks from a queue.
  static void share(int64_t workers, const std::function<void(int64_t)>& work) {
    if (workers == 1) return work(0);
    // Never destroyed, since its threads may wait on it until the process ends.
    static std::atomic<Pool*> current{nullptr};
    Pool* pool = current;
    if (!pool || pool->process_ != getpid()) current = pool = new Pool;
    const std::unique_lock<std::mutex> alone(pool->one_caller_, std::try_to_lock);
    alone ? pool->run(workers, work) : work(0);
  }

 private:
  void run(int64_t workers, const std::function<void(int64_t)>& work) {
    try {
      for (; helpers_ < workers - 1; ++helpers_) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {  // the threads that did start take all the tasks
    }
    offer(&work, workers - 1);
    woken_.notify_all();
    work(0);
    offer(nullptr, 0);
    while (busy_) std::this_thread::yield();
  }

  void offer(const std::function<void(int64_t)>* work, int64_t places) {
    const std::lock_guard<std::mutex> lock(mutex_);
    work_ = work, places_ = places;
  }

  void help() {
    for (;;) {
      // Calls tend to come in a row.
      const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
      while (!places_ && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      std::unique_lock<std::mutex> lock(mutex_);
      woken_.wait(lock, [this] { return places_ > 0; });
      const int64_t worker = places_--;
      const auto* work = work_;
      ++busy_;
      lock.unlock();
      (*work)(worker);
      --busy_;
    }
  }

  const pid_t process_ = getpid();
  std::mutex one_caller_, mutex_;
  std::condition_variable woken_;
  const std::function<void(int64_t)>* work_ = nullptr;
  std::atomic<int64_t> places_{0}, busy_{0};
  int64_t helpers_ = 0;
};
