// System calls that Node lacks. No policy: every decision is made in TypeScript.

#include <napi.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <string>

#include "cpu_mask.h"
#include "older_systems.h"
#include "sweep.h"

namespace {

// Carries `errno` as the errors of node:fs do.
Napi::Error SystemError(Napi::Env env, const char *call, int number) {
  Napi::Error error = Napi::Error::New(env, std::string(call) + ": " + std::strerror(number));
  error.Set("errno", Napi::Number::New(env, -number));
  return error;
}

int IntArgument(const Napi::CallbackInfo &info, size_t index) {
  return info[index].As<Napi::Number>().Int32Value();
}

// To the kernel, 0 means "the caller": never let a bad id bind the daemon itself.
pid_t ThreadArgument(const Napi::CallbackInfo &info) {
  const pid_t tid = IntArgument(info, 0);
  if (tid <= 0) throw SystemError(info.Env(), "thread id", ESRCH);
  return tid;
}

Napi::Value GetAffinity(const Napi::CallbackInfo &info) {
  CpuMask mask;
  if (!mask.ReadFrom(ThreadArgument(info))) {
    throw SystemError(info.Env(), "sched_getaffinity", errno);
  }
  return Napi::String::New(info.Env(), mask.ToHex());
}

void SetAffinity(const Napi::CallbackInfo &info) {
  CpuMask mask;
  if (!mask.ParseHex(info[1].As<Napi::String>())) {
    throw Napi::TypeError::New(info.Env(), "the mask is not hexadecimal");
  }
  if (!mask.ApplyTo(ThreadArgument(info))) {
    throw SystemError(info.Env(), "sched_setaffinity", errno);
  }
}

// For files of /proc and of cgroups. Undefined where the process or cgroup is gone.
Napi::Value ReadKernelFile(const Napi::CallbackInfo &info) {
  const std::string path = info[0].As<Napi::String>();
  const auto [text, error] = ReadStart(path, IntArgument(info, 1));
  if (error == 0) return Napi::String::New(info.Env(), text);
  const bool gone = error == ENOENT || error == ESRCH || error == ENODEV || error == ENOTDIR;
  if (gone) return info.Env().Undefined();
  throw SystemError(info.Env(), path.c_str(), error);
}

Napi::Value ReadFiles(const Napi::CallbackInfo &info) {
  const size_t limit = IntArgument(info, 1);
  return MapInBackground(info[0].As<Napi::Array>(),
                         [limit](const std::string &path) { return ReadFile(path, limit); });
}

Napi::Value ReadStarts(const Napi::CallbackInfo &info) {
  const size_t limit = IntArgument(info, 1);
  return MapInBackground(info[0].As<Napi::Array>(),
                         [limit](const std::string &path) { return ReadStart(path, limit); });
}

Napi::Value ReadVariables(const Napi::CallbackInfo &info) {
  const size_t limit = IntArgument(info, 1);
  const Napi::Array list = info[2].As<Napi::Array>();
  std::set<std::string> names;
  for (uint32_t i = 0; i < list.Length(); i++) names.insert(list.Get(i).As<Napi::String>());
  return MapInBackground(info[0].As<Napi::Array>(), [limit, names](const std::string &path) {
    return PickVariables(path, limit, names);
  });
}

Napi::Value WriteFiles(const Napi::CallbackInfo &info) {
  const std::string text = info[1].As<Napi::String>();
  return MapInBackground(info[0].As<Napi::Array>(),
                         [text](const std::string &path) { return WriteFile(path, text); });
}

template <Answer (*Transform)(const std::string &)>
Napi::Value MapEach(const Napi::CallbackInfo &info) {
  return MapInBackground(info[0].As<Napi::Array>(), Transform);
}

Napi::Value PeerCredentials(const Napi::CallbackInfo &info) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(IntArgument(info, 0), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw SystemError(info.Env(), "getsockopt(SO_PEERCRED)", errno);
  }
  Napi::Object result = Napi::Object::New(info.Env());
  result.Set("pid", peer.pid);
  result.Set("uid", peer.uid);
  return result;
}

// Asks the kernel, because Node learns of a hang-up only after it has read what came before.
Napi::Value PeerHungUp(const Napi::CallbackInfo &info) {
  pollfd watched{IntArgument(info, 0), 0, 0};
  return Napi::Boolean::New(info.Env(), watched.fd < 0 || poll(&watched, 1, 0) > 0);
}

// A path that starts with '@' is in the abstract namespace.
void SendDatagram(const Napi::CallbackInfo &info) {
  const std::string path = info[0].As<Napi::String>();
  const std::string message = info[1].As<Napi::String>();
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) throw SystemError(info.Env(), "sendto", ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';

  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) throw SystemError(info.Env(), "socket", errno);
  const ssize_t sent =
      sendto(fd, message.data(), message.size(), MSG_NOSIGNAL,
             reinterpret_cast<sockaddr *>(&address), offsetof(sockaddr_un, sun_path) + path.size());
  const int cause = errno;
  close(fd);
  if (sent < 0) throw SystemError(info.Env(), "sendto", cause);
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports.Set("getAffinity", Napi::Function::New<GetAffinity>(env));
  exports.Set("setAffinity", Napi::Function::New<SetAffinity>(env));
  exports.Set("readKernelFile", Napi::Function::New<ReadKernelFile>(env));
  exports.Set("peerCredentials", Napi::Function::New<PeerCredentials>(env));
  exports.Set("peerHungUp", Napi::Function::New<PeerHungUp>(env));
  exports.Set("sendDatagram", Napi::Function::New<SendDatagram>(env));
  exports.Set("readFiles", Napi::Function::New<ReadFiles>(env));
  exports.Set("readStarts", Napi::Function::New<ReadStarts>(env));
  exports.Set("readVariables", Napi::Function::New<ReadVariables>(env));
  exports.Set("writeFiles", Napi::Function::New<WriteFiles>(env));
  exports.Set("statFiles", Napi::Function::New<MapEach<StatFile>>(env));
  exports.Set("groupByMask", Napi::Function::New<MapEach<GroupByMask>>(env));
  return exports;
}

}  // namespace

NODE_API_MODULE(affinityd, Init)
