#pragma once

#include <string_view>

#include "base/text.h"

namespace paceline {

// Whether a frame, which begins with its file, is of the user's own code. The profiler shortens paths to their package.
inline bool IsUsersFrame(std::string_view frame) {
  return Contains(frame, ".py") &&
         !ContainsAny(frame, {"site-packages/", "dist-packages/", "/lib/python", "paceline/agent/"}) &&
         !StartsWithAny(frame,
                        {"<", "torch/", "torchvision/", "typing.py", "threading.py", "contextlib.py", "functools.py",
                         "runpy.py", "queue.py", "multiprocessing/", "collections/", "_collections_abc.py", "abc.py",
                         "enum.py", "logging/", "_weakrefset.py", "weakref.py"});
}

}  // namespace paceline
