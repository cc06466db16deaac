#pragma once

#include <string>

#include "tools/report/summary.h"

namespace salicon {

/// The JSON of `--report`, which docs/command-line.md describes.
std::string generateReport(const Library& library, std::span<const EntrySummaries> entrySummaries);

/// One page that needs no other file, and draws that JSON.
std::string generateReportPage(const std::string& json);

}  // namespace salicon
