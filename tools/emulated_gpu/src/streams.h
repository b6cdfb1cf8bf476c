// Lazy streams. Queued work runs only when something waits for it, so a missing wait shows.
#pragma once
#include <functional>

#include "ptx.h"

// One queued operation, which must follow all of `after`.
struct Work {
  std::function<void()> action;
  std::vector<std::shared_ptr<Work>> after;
};

using Pending = std::shared_ptr<Work>;

struct Graph;

struct Stream {
  bool blocking;  // whether it takes turns with the default stream
  Pending last;
  Graph* capture = nullptr;
  bool is_relaxed = false, is_invalidated = false;
};

Stream* new_stream(bool blocking);
void destroy_stream(Stream*);
// The stream that a handle means. Handles 0, 1 and 2 are the default stream.
Stream& stream_of(Stream* handle);
// Fails if a capture is under way, and spoils it, as the driver does.
void forbid_capture(const char* what, bool counting_relaxed);

Pending enqueue(Stream&, std::function<void()> action, Pending also_after = nullptr);
void finish(const Pending&);
void finish(Stream&);
void finish_everything();
