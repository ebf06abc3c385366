#pragma once

// Work off the event loop that may never return, as a read from a hung file server may not. It
// stays off Node's own pool, which has four threads for everything and joins them at exit.

#include <napi.h>
#include <pthread.h>

#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

// Starts a thread whenever none is idle, so that no work waits behind work that hangs.
class Threads {
 public:
  static void Run(std::function<void()> work) {
    static Threads &threads = *new Threads;  // Never destroyed: its threads outlive exit().
    const std::lock_guard<std::mutex> lock(threads.mutex_);
    if (threads.idle_ <= threads.queue_.size()) {
      std::thread(&Threads::Serve, &threads).detach();
      threads.idle_++;
    }
    threads.queue_.push_back(std::move(work));
    pthread_cond_signal(&threads.waiting_);
  }

 private:
  static constexpr size_t kKeptIdle = 3;

  void Serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    do {
      // std::condition_variable would need a newer libstdc++ than RHEL 8 has.
      while (queue_.empty()) pthread_cond_wait(&waiting_, mutex_.native_handle());
      const std::function<void()> work = std::move(queue_.front());
      queue_.pop_front();
      idle_--;
      lock.unlock();
      work();
      lock.lock();
    } while (++idle_ <= kKeptIdle + queue_.size());
    idle_--;
  }

  std::mutex mutex_;
  pthread_cond_t waiting_ = PTHREAD_COND_INITIALIZER;
  std::deque<std::function<void()>> queue_;
  size_t idle_ = 0;
};

// Reaches JavaScript as the text, or as the errno value where there is one.
struct Answer {
  std::string text;
  int error = 0;
};

// A promise of `transform` applied to each string of `inputs`.
template <typename Transform>
Napi::Value MapInBackground(const Napi::Array &inputs, Transform transform) {
  struct Job {
    Napi::Promise::Deferred result;
    std::vector<Answer> items;
  };
  const Napi::Env env = inputs.Env();
  std::vector<Answer> items(inputs.Length());
  for (uint32_t i = 0; i < items.size(); i++) items[i].text = inputs.Get(i).As<Napi::String>();
  auto *job = new Job{Napi::Promise::Deferred::New(env), std::move(items)};
  const Napi::Promise promise = job->result.Promise();

  const auto settle = [job](Napi::Env env, Napi::Function) {
    Napi::Array outputs = Napi::Array::New(env, job->items.size());
    for (uint32_t i = 0; i < job->items.size(); i++) {
      const Answer &answer = job->items[i];
      if (answer.error) {
        outputs.Set(i, answer.error);
      } else {
        outputs.Set(i, answer.text);
      }
    }
    job->result.Resolve(outputs);
    delete job;
  };
  const auto loop = Napi::ThreadSafeFunction::New(env, Napi::Function(), "affinityd", 0, 1);
  try {
    Threads::Run([=] {
      for (Answer &item : job->items) item = transform(item.text);
      if (loop.BlockingCall(settle) == napi_ok) loop.Release();
    });
  } catch (const std::system_error &error) {
    loop.Release();
    job->result.Reject(Napi::Error::New(env, error.what()).Value());
    delete job;
  }
  return promise;
}
