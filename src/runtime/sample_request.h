#pragma once

namespace paceline {

// Has the heartbeat's thread take a stack sample. It never waits, and does nothing in a process with no heartbeat.
void RequestSample();

}  // namespace paceline
