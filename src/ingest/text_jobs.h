#pragma once

#include "ingest/job.h"

// Joins the segments of text, which name no job: their content and their files' names must show it.

namespace paceline {

Jobs JoinLogs(Jobs logs);
// Joins the commands that start one job on its different hosts.
Jobs JoinCommands(Jobs commands);
Jobs JoinSettings(Jobs settings);

}  // namespace paceline
