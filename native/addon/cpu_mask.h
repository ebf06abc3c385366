#pragma once

#include <sched.h>

#include <cerrno>
#include <climits>
#include <string>
#include <vector>

// An affinity mask of any size; glibc's cpu_set_t stops at CPU 1023.
// Calls that return false leave the cause in errno.
class CpuMask {
 public:
  bool ReadFrom(pid_t tid) {
    // EINVAL means that the kernel's masks are longer than ours.
    while (sched_getaffinity(tid, Bytes(), Set()) != 0) {
      if (errno != EINVAL || words_.size() >= kMaxWords) return false;
      words_.resize(words_.size() * 2);
    }
    return true;
  }

  bool ApplyTo(pid_t tid) { return sched_setaffinity(tid, Bytes(), Set()) == 0; }

  bool operator==(const CpuMask &other) const { return words_ == other.words_; }

  bool ParseHex(const std::string &hex) {
    words_.assign(hex.size() / kDigitsPerWord + 1, 0);
    for (size_t place = 0; place < hex.size(); place++) {
      const size_t digit = std::string(kDigits).find(hex[hex.size() - 1 - place]);
      if (digit == std::string::npos) return false;
      words_[place / kDigitsPerWord] |= Word{digit} << (place % kDigitsPerWord * 4);
    }
    return true;
  }

  std::string ToHex() const {
    std::string hex;
    for (size_t place = words_.size() * kDigitsPerWord; place-- > 0;) {
      const Word digit = words_[place / kDigitsPerWord] >> (place % kDigitsPerWord * 4) & 0xf;
      if (digit != 0 || !hex.empty() || place == 0) hex += kDigits[digit];
    }
    return hex;
  }

 private:
  using Word = unsigned long;
  static constexpr char kDigits[] = "0123456789abcdef";
  static constexpr size_t kDigitsPerWord = sizeof(Word) * 2;
  static constexpr size_t kMaxWords = 65536 / (sizeof(Word) * CHAR_BIT);

  size_t Bytes() const { return words_.size() * sizeof(Word); }
  cpu_set_t *Set() { return reinterpret_cast<cpu_set_t *>(words_.data()); }

  std::vector<Word> words_ = std::vector<Word>(16);
};
