#pragma once

// The audit's bulk reads. They run off the event loop, and cross into JavaScript once.

#include <fcntl.h>
#include <napi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "cpu_mask.h"

// Returns 0, or an errno value.
inline int ReadInto(const std::string &path, std::string &text) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return errno;
  char chunk[16384];
  ssize_t length;
  while ((length = read(fd, chunk, sizeof chunk)) > 0) text.append(chunk, length);
  const int error = length < 0 ? errno : 0;
  close(fd);
  return error;
}

// Empty where the file cannot be read, which mostly means that its process or cgroup is gone.
inline std::string ReadFile(const std::string &path) {
  std::string text;
  return ReadInto(path, text) == 0 ? text : "";
}

// Turns a list of thread ids into one line for each mask: the mask in hexadecimal, then its
// threads.
inline std::string GroupByMask(const std::string &tids) {
  std::vector<std::pair<CpuMask, std::string>> groups;
  CpuMask mask;
  const char *at = tids.c_str();
  for (char *end;; at = end) {
    const long tid = std::strtol(at, &end, 10);
    if (end == at) break;
    if (tid <= 0 || !mask.ReadFrom(tid)) continue;
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const auto &known) { return known.first == mask; });
    if (group == groups.end()) group = groups.emplace(group, mask, mask.ToHex());
    group->second.append(" ").append(std::to_string(tid));
  }
  std::string lines;
  for (const auto &group : groups) lines.append(group.second).append("\n");
  return lines;
}

// A JavaScript function from an array of strings to a promise of each one's `Transform`.
template <std::string (*Transform)(const std::string &)>
class MapInBackground : public Napi::AsyncWorker {
 public:
  static Napi::Value Call(const Napi::CallbackInfo &info) {
    const Napi::Array inputs = info[0].As<Napi::Array>();
    std::vector<std::string> items(inputs.Length());
    for (uint32_t i = 0; i < items.size(); i++) items[i] = inputs.Get(i).As<Napi::String>();
    auto *worker = new MapInBackground(info.Env(), std::move(items));  // Deletes itself.
    worker->Queue();
    return worker->result_.Promise();
  }

 private:
  MapInBackground(Napi::Env env, std::vector<std::string> items)
      : Napi::AsyncWorker(env), items_(std::move(items)), result_(env) {}

  void Execute() override {
    for (std::string &item : items_) item = Transform(item);
  }

  void OnOK() override {
    Napi::Array outputs = Napi::Array::New(Env(), items_.size());
    for (uint32_t i = 0; i < items_.size(); i++) outputs.Set(i, items_[i]);
    result_.Resolve(outputs);
  }

  void OnError(const Napi::Error &error) override { result_.Reject(error.Value()); }

  std::vector<std::string> items_;
  Napi::Promise::Deferred result_;
};
