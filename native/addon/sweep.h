#pragma once

// Work on files and on threads' masks, which is done in bulk or may block.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "background.h"
#include "cpu_mask.h"

inline Answer ListFolder(const std::string &path) {
  DIR *folder = opendir(path.c_str());
  if (!folder) return {"", errno};
  Answer answer;
  while (const dirent *entry = readdir(folder)) {
    if (entry->d_name[0] != '.') answer.text.append(entry->d_name).append("\n");
  }
  closedir(folder);
  return answer;
}

// A folder reads as its names, a line each. A file of more than `limit` bytes gives EFBIG.
inline Answer ReadFile(const std::string &path, size_t limit = SIZE_MAX) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {"", errno};
  Answer answer;
  char chunk[16384];
  ssize_t length;
  while ((length = read(fd, chunk, sizeof chunk)) > 0) {
    if (answer.text.append(chunk, length).size() > limit) break;
  }
  answer.error = length < 0 ? errno : length > 0 ? EFBIG : 0;
  close(fd);
  return answer.error == EISDIR ? ListFolder(path) : answer;
}

// The first `limit` bytes of a file.
inline Answer ReadStart(const std::string &path, size_t limit) {
  Answer answer = ReadFile(path, limit);
  if (answer.error != EFBIG) return answer;
  return {answer.text.substr(0, limit)};
}

// Of the NAME=value entries in the first `limit` bytes of an environment, the first with each of
// these names. ENODATA where it holds no entry at all.
inline Answer PickVariables(const std::string &path, size_t limit, std::set<std::string> names) {
  const Answer whole = ReadStart(path, limit);
  Answer picked{"", whole.error ? whole.error : ENODATA};
  for (size_t at = 0, end; (end = whole.text.find('\0', at)) != std::string::npos; at = end + 1) {
    const size_t equals = at + std::strcspn(&whole.text[at], "= ");
    if (equals == at || whole.text[equals] != '=') continue;
    picked.error = 0;
    if (names.erase(whole.text.substr(at, equals - at))) {
      picked.text.append(whole.text, at, end + 1 - at);
    }
  }
  return picked;
}

inline Answer WriteFile(const std::string &path, const std::string &text) {
  const int fd = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (fd < 0) return {"", errno};
  const int error = write(fd, text.data(), text.size()) < 0 ? errno : 0;
  close(fd);
  return {"", error};
}

// "d" for a folder, then what changes when the file does.
// A stat() that was linked against a new glibc would not load on RHEL 8; statx() does.
inline Answer StatFile(const std::string &path) {
  struct statx file;
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_BASIC_STATS, &file) != 0) return {"", errno};
  return {(S_ISDIR(file.stx_mode) ? "d" : "") + std::to_string(file.stx_ino) + ":" +
          std::to_string(file.stx_size) + ":" + std::to_string(file.stx_ctime.tv_sec) + "." +
          std::to_string(file.stx_ctime.tv_nsec)};
}

// Turns a list of thread ids into one line for each mask: the mask in hexadecimal, then its
// threads.
inline Answer GroupByMask(const std::string &tids) {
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
  return {lines};
}
