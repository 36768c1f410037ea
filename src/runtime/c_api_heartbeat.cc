// The native half of python/paceline/agent/heartbeat.py: this process's heartbeat, and the thread that hears the
// watchdog's requests. That thread never takes the GIL, so it can write a stack while the job holds it.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <cstring>
#include <tuple>
#include <utility>

#include "recording/heartbeat_format.h"
#include "runtime/sample_request.h"

namespace paceline {
namespace {

constexpr int kLowestDescriptor = 200;  // Clear of closed standard streams, and of the numbers that scripts pick.
constexpr timespec kRetryPeriod{0, 10'000'000};
// faulthandler writes stacks without the GIL only from a signal's handler. We have it install that handler, take it
// out again at once, and call it as a function. So every signal stays the job's. Linux does not use this one.
constexpr int kBorrowedSignal = SIGSTKFLT;

struct State {
  HeartbeatHead* head = nullptr;
  int descriptor = -1;
  struct stat file {};
  void (*answer)(uint32_t) = nullptr;  // Python's.
  pthread_t listener{};
  long listener_id = 0;
  bool has_listener = false;
  uint32_t unanswered = 0;
  std::atomic<uint32_t> answering = 0;
  std::atomic<bool> is_paused = false;
  std::atomic<bool> is_closed = false;
  std::atomic<bool> is_published = false;
};

State state;
struct sigaction jobs_action;
void (*write_stacks)(int) = nullptr;
int (*python_runs)() = nullptr;

// A job may close descriptors that it did not open, and get their numbers again.
bool OwnsDescriptor() {
  struct stat now {};
  return fstat(state.descriptor, &now) == 0 && now.st_dev == state.file.st_dev && now.st_ino == state.file.st_ino;
}

void ForgetInChild() {
  if (OwnsDescriptor()) close(state.descriptor);
  new (&state) State;
}

// The job's signals must go to the job's threads.
bool StartThread(pthread_t& thread, void* (*run)(void*)) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const bool has_started = pthread_create(&thread, nullptr, run, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return has_started;
}

bool MayUsePython() { return !state.is_closed && python_runs != nullptr && python_runs() != 0; }

// An ending interpreter unwinds any thread that wants the GIL, so this frame must have nothing to destroy.
void* Answer(void* /*unused*/) {
  state.head->answerer = syscall(SYS_gettid);
  if (MayUsePython()) state.answer(state.answering);
  state.answering = 0;
  return nullptr;
}

void* Listen(void* /*unused*/) {
  state.listener_id = syscall(SYS_gettid);
  while (!state.is_paused) {
    const uint32_t requests = state.head->TakeRequests(state.unanswered != 0 ? &kRetryPeriod : nullptr);
    if ((requests & kWriteStackWithoutGil) != 0 && write_stacks != nullptr && MayUsePython() && OwnsDescriptor())
      write_stacks(kBorrowedSignal);
    state.unanswered |= requests & (kWriteStack | kCheckProgress | kShakeHands | kTakeSample);
    if (state.unanswered == 0 || state.answering != 0) continue;
    state.answering = std::exchange(state.unanswered, 0);
    if (pthread_t answerer{}; StartThread(answerer, Answer))
      pthread_detach(answerer);
    else
      state.answering = 0;
  }
  return nullptr;
}

int MakeFile() {
  // Writing past this limit raises a signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kHeartbeatBytes) return -1;
  int first = static_cast<int>(syscall(SYS_memfd_create, "paceline-heartbeat", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (first < 0) first = open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (first < 0) return -1;
  int file = fcntl(first, F_DUPFD_CLOEXEC, kLowestDescriptor);
  if (file < 0) file = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(first);
  // Touching a mapped page that is missing, and cannot be had, would kill the process.
  const std::array<char, kHeartbeatBytes> zeros{};
  if (write(file, zeros.data(), zeros.size()) != std::ssize(zeros)) return close(file), -1;
  fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK);
  return file;
}

// Anyone can take an abstract name once `paceline run` has let go of it.
bool IsTrusted(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || geteuid() == 0);
}

// Never waits: the kernel keeps the message until it is read.
bool Offer(const std::string& folder, const std::string& name) {
  HeartbeatOffer offer{.pid = getpid()};
  cmsghdr* header = CMSG_FIRSTHDR(&offer.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &state.descriptor, sizeof(int));
  const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool is_sent = UseSocketName(connect, connection, folder, name) && IsTrusted(connection) &&
                       sendmsg(connection, &offer.message, MSG_NOSIGNAL) > 0;
  close(connection);
  return is_sent;
}

}  // namespace

void RequestSample() {
  if (state.is_published) state.head->Ask(kTakeSample);
}

#pragma GCC visibility push(default)
extern "C" {

// Returns the file's slots, or null. They stay mapped for good, since Python keeps views of them.
void* paceline_heartbeat_open(int* descriptor) noexcept {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, ForgetInChild);
  const int file = MakeFile();
  void* memory = mmap(nullptr, kHeartbeatBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return close(file), nullptr;
  fstat(file, &state.file);
  *descriptor = state.descriptor = file;
  return state.head = static_cast<HeartbeatHead*>(memory);
}

// Call `faulthandler.register` between these two, with the signal that the first returns.
int paceline_heartbeat_lend_signal() noexcept {
  sigaction(kBorrowedSignal, nullptr, &jobs_action);
  return kBorrowedSignal;
}

void paceline_heartbeat_take_handler() noexcept {
  struct sigaction installed {};
  sigaction(kBorrowedSignal, &jobs_action, &installed);
  if (installed.sa_handler != jobs_action.sa_handler) write_stacks = installed.sa_handler;
}

void paceline_heartbeat_resume() noexcept {
  if (state.answer == nullptr || state.has_listener || state.is_closed) return;
  state.is_paused = false;
  state.has_listener = StartThread(state.listener, Listen);
}

// Ends the thread, and returns once the kernel no longer counts it.
void paceline_heartbeat_pause() noexcept {
  if (!std::exchange(state.has_listener, false)) return;
  state.is_paused = true;
  state.head->Ask(kWakeUp);
  pthread_join(state.listener, nullptr);
  for (int tries = 0; tries < 200 && syscall(SYS_tgkill, getpid(), state.listener_id, 0) == 0; ++tries) usleep(50);
}

// Hands the file to `paceline run`. A process in another network reaches it through the recording's folder.
void paceline_heartbeat_publish(const char* name, const char* folder, void (*answer)(uint32_t)) noexcept {
  try {
    if (!Offer("", name) && !Offer(folder, name)) return;
  } catch (const std::exception&) {
    return;
  }
  python_runs = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
  state.answer = answer;
  state.is_published = true;
  paceline_heartbeat_resume();
}

void paceline_heartbeat_append(const char* text, int size) noexcept {
  if (OwnsDescriptor()) std::ignore = write(state.descriptor, text, size);
}

// Before the interpreter ends. The caller must let go of the GIL, which an answer under way still needs.
void paceline_heartbeat_close() noexcept {
  state.is_closed = true;
  for (int tries = 0; tries < 1000 && state.answering != 0; ++tries) usleep(1000);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace paceline
