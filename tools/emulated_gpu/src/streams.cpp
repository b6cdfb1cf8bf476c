#include "streams.h"

namespace {
// A longer queue is run, which bounds the memory that waits to be freed.
constexpr size_t MOST_QUEUED = 512;

// Never destroyed, since finalisers may call at any time.
Stream& default_stream = *new Stream{true};
std::set<Stream*>& streams = *new std::set<Stream*>;
std::deque<Pending>& queued = *new std::deque<Pending>;

[[noreturn]] void spoil_capture(Stream& stream, const char* what) {
  stream.is_invalidated = true;
  fail(CAPTURE_UNSUPPORTED, "%s during a capture", what);
}

void finish_oldest() {
  Pending oldest = queued.front();
  queued.pop_front();
  finish(oldest);
}
}  // namespace

Stream* new_stream(bool blocking) { return *streams.insert(new Stream{blocking}).first; }

void destroy_stream(Stream* stream) {
  if (!streams.erase(stream)) fail(INVALID_HANDLE, "destroying a stream that is not alive");
  if (stream->blocking) enqueue(default_stream, nullptr, stream->last);
  delete stream;
}

Stream& stream_of(Stream* handle) {
  if (u64(handle) <= 2) return default_stream;
  if (!streams.count(handle)) fail(INVALID_HANDLE, "a stream that is not alive");
  return *handle;
}

void forbid_capture(const char* what, bool counting_relaxed) {
  for (Stream* stream : streams)
    if (stream->capture && (counting_relaxed || !stream->is_relaxed)) spoil_capture(*stream, what);
}

Pending enqueue(Stream& stream, std::function<void()> action, Pending also_after) {
  if (stream.capture) spoil_capture(stream, "work other than a launch or a copy on the device");
  if (queued.size() >= MOST_QUEUED) finish_oldest();
  Pending work(new Work{std::move(action), {stream.last, also_after}});
  if (stream.blocking) work->after.push_back(default_stream.last);
  if (&stream == &default_stream)
    for (Stream* other : streams) {
      if (other->blocking && other->capture) spoil_capture(*other, "use of the default stream");
      if (other->blocking) work->after.push_back(other->last);
    }
  queued.push_back(work);
  return stream.last = work;
}

void finish(const Pending& work) {
  if (!work) return;
  // Taken out first, so that work that faults is not run again.
  Work taken = std::move(*work);
  *work = {};
  for (const Pending& earlier : taken.after) finish(earlier);
  if (taken.action) taken.action();
}

void finish(Stream& stream) { finish(enqueue(stream, nullptr)); }

void finish_everything() {
  while (!queued.empty()) finish_oldest();
}
