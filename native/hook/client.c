#include "client.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_S = 5, MAX_TIMEOUT_S = 3600, MAX_REPLY_BYTES = 1 << 20 };

struct daemon daemon_at(const char *socket, const char *timeout_seconds) {
  double seconds = timeout_seconds ? strtod(timeout_seconds, NULL) : 0;
  if (!(seconds >= 0.001)) seconds = DEFAULT_TIMEOUT_S;
  if (seconds > MAX_TIMEOUT_S) seconds = MAX_TIMEOUT_S;
  return (struct daemon){socket && *socket ? socket : DEFAULT_SOCKET, (int)(seconds * 1000)};
}

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Blocking on purpose: with a full backlog, a non-blocking connect fails instead of queueing.
static int connect_by(int fd, const char *path, int64_t deadline) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) return ENAMETOOLONG;
  strcpy(address.sun_path, path);
  for (int64_t left; (left = deadline - now_ms()) > 0;) {
    const struct timeval limit = {.tv_sec = left / 1000, .tv_usec = left % 1000 * 1000};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0) return errno;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) return 0;
    if (errno != EINTR && errno != EAGAIN) return errno;
  }
  return ETIMEDOUT;
}

static int wait_for(int fd, short event, int64_t deadline) {
  struct pollfd watched = {.fd = fd, .events = event};
  for (int64_t left; (left = deadline - now_ms()) > 0;) {
    const int ready = poll(&watched, 1, (int)left);
    if (ready > 0) return 0;
    if (ready < 0 && errno != EINTR) return errno;
  }
  return ETIMEDOUT;
}

static int send_all(int fd, const struct text *request, int64_t deadline) {
  for (size_t done = 0; done < request->length;) {
    const ssize_t sent =
        send(fd, request->data + done, request->length - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      done += (size_t)sent;
      continue;
    }
    const int error = errno == EAGAIN ? wait_for(fd, POLLOUT, deadline) : errno;
    if (error) return error;
  }
  return 0;
}

static int receive(int fd, struct text *storage, struct reply *reply, int64_t deadline) {
  for (;;) {
    const int error = wait_for(fd, POLLIN, deadline);
    if (error) return error;
    char chunk[4096];
    const ssize_t received = recv(fd, chunk, sizeof chunk, MSG_DONTWAIT);
    if (received < 0 && errno == EAGAIN) continue;
    if (received <= 0) return received == 0 ? ECONNRESET : errno;
    text_add_bytes(storage, chunk, (size_t)received);
    if (storage->failed) return ENOMEM;
    if (storage->length > MAX_REPLY_BYTES) return EMSGSIZE;
    if (reply_parse(storage->data, storage->length, reply)) return 0;
  }
}

static struct text format_request(const char *method, const char *path, const struct text *json) {
  struct text request = {0};
  text_add(&request, method);
  text_add(&request, " ");
  text_add(&request, path);
  text_add(&request, " HTTP/1.1\r\nHost: localhost\r\nAccept: text/plain\r\nConnection: close\r\n");
  if (json) {
    text_add(&request, "Content-Type: application/json\r\nContent-Length: ");
    text_add_number(&request, json->length);
    text_add(&request, "\r\n");
  }
  text_add(&request, "\r\n");
  if (json) text_add_bytes(&request, json->data, json->length);
  return request;
}

int daemon_call(const struct daemon *daemon, const char *method, const char *path,
                const struct text *json, struct text *storage, struct reply *reply) {
  if (json && json->failed) return ENOMEM;
  const int64_t deadline = now_ms() + daemon->timeout_ms;
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;

  struct text request = format_request(method, path, json);
  int error = request.failed ? ENOMEM : connect_by(fd, daemon->socket, deadline);
  if (!error) error = send_all(fd, &request, deadline);
  if (!error) error = receive(fd, storage, reply, deadline);
  text_free(&request);
  close(fd);
  return error;
}

int daemon_tell_of_job(const struct daemon *daemon, const char *method, unsigned long job,
                       const char *node, const struct text *json) {
  struct text path = {0}, storage = {0};
  text_add(&path, "/v1/jobs/");
  text_add_number(&path, job);
  if (node && *node) {
    text_add(&path, "?node=");
    text_add_url(&path, node);
  }
  struct reply reply;
  int error = path.failed ? ENOMEM : daemon_call(daemon, method, path.data, json, &storage, &reply);
  if (!error && reply.status != 200) error = EINVAL;
  text_free(&path);
  text_free(&storage);
  return error;
}
