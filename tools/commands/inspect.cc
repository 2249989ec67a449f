#include "core/error.h"
#include "tools/commands/commands.h"
#include "tools/formats/staged_file.h"
#include "tools/inspect/inspection.h"
#include "tools/outputs/read_files.h"
#include "tools/support/terminal.h"

namespace ortlite::cli {

int Inspect(const Arguments& arguments) {
  if (arguments.html_path) RefuseOverwritingWithReport(arguments, *arguments.html_path);
  const Inspection inspection = InspectModel(arguments);
  if (arguments.html_path) {
    CreateFolderFor(*arguments.html_path);
    StagedFile page(*arguments.html_path);
    page.Write(InspectionPage(inspection));
    page.Commit();
    Note(fmt::format("wrote {}", Quoted(page.path())));
  }
  if (arguments.json) {
    fmt::print("{}\n", InspectionJson(inspection, arguments.nodes, arguments.plan).text());
  } else {
    PrintInspection(inspection, arguments.nodes, arguments.plan);
  }
  return kExitDone;
}

}  // namespace ortlite::cli
