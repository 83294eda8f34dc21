#include "client/agent/mpi/mpi_variables.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/agent/task/launcher_variables.h"
#include "client/agent/task/programs.h"

namespace muster {
namespace {

// Open MPI 4 reads this file's name when no launcher started it, and prints it as it fails.
constexpr char kNoOpenMpiServer[] = "file:/Muster-cannot-start-Open-MPI";

bool NamesFramework(const TaskContext& context, absl::string_view name) {
  return std::ranges::count(context.plan.frameworks(), name) > 0;
}

// Whether mpirun or srun started one agent for each rank, so that its PMIx world is the job's.
bool HasOuterPmixWorld(const TaskContext& context) {
  const Variables& inherited = context.host.inherited;
  auto size = inherited.find("OMPI_COMM_WORLD_SIZE");
  if (size == inherited.end()) size = inherited.find("SLURM_STEP_NUM_TASKS");
  return inherited.contains("PMIX_RANK") && context.placement().assignments_size() == 1 &&
         size != inherited.end() &&
         size->second == absl::StrCat(context.placement().world_size()) &&
         HasAgentsMpiPlace(context);
}

}  // namespace

bool TakesPartInMpi(const TaskContext& context) {
  if (!context.assignment.has_rank() || NamesFramework(context, "no-mpi")) return false;
  // A job's only rank is the right world as it is.
  return NamesFramework(context, "mpi") ||
         (!context.plan.frameworks().empty() && context.placement().world_size() > 1);
}

void AddMpiVariables(const TaskContext& context, Variables& variables) {
  if (!context.pmi) return;
  variables["PMI_PORT"] = context.pmi->address;
  variables["PMI_ID"] = absl::StrCat(context.pmi->id);
  // MPICH 5 refuses to choose when it sees PMIX_NAMESPACE too.
  variables["MPIR_CVAR_PMI_VERSION"] = "1";
  if (context.placement().world_size() > 1 && !HasOuterPmixWorld(context)) {
    variables["OMPI_MCA_ess_singleton_server"] = kNoOpenMpiServer;
    // Open MPI 5 fails on a namespace that comes without a rank.
    variables["PMIX_NAMESPACE"] = "muster";
  }
  if (!NamesFramework(context, "mpi")) return;
  // Scripts written for Hydra read these. Other frameworks take them for a sign of MPI, so they are
  // set only on request.
  variables["PMI_RANK"] = absl::StrCat(context.assignment.rank());
  variables["PMI_SIZE"] = absl::StrCat(context.placement().world_size());
  variables["MPI_LOCALRANKID"] = absl::StrCat(context.assignment.local_rank());
  variables["MPI_LOCALNRANKS"] = absl::StrCat(context.placement().local_world_size());
}

bool IsOuterMpiVariable(absl::string_view name, const TaskContext& context) {
  // PMIX_MCA_ variables are the user's settings, and name no server.
  if (!absl::StartsWith(name, "PMIX_") || absl::StartsWith(name, "PMIX_MCA_")) return false;
  // This one says where a relocated library, such as HPC-X, is installed.
  if (name == "PMIX_INSTALL_PREFIX") return false;
  // With the rest an MPI library would register under the agent's rank.
  return context.pmi ? !HasOuterPmixWorld(context) : !HasAgentsMpiPlace(context);
}

bool TellsOfOpenMpi(absl::string_view errors) {
  // Version 4 says the second where it sees Slurm's variables, and version 5 says the third.
  return absl::StrContains(errors, kNoOpenMpiServer) ||
         absl::StrContains(errors, "appears to have been direct launched using") ||
         absl::StrContains(errors, "Open MPI requires access to a local PMIx server");
}

std::string OpenMpiAdvice(const TaskContext& context) {
  std::string command = absl::StrCat("mpirun -n ", context.placement().world_size());
  if (context.placement().num_nodes() > 1) command += " -H HOST:SLOTS,...";
  const Program* program = FindProgram(context.plan, context.task().role());
  if (program == nullptr || program->argv().empty()) {
    command += " PROGRAM";
  } else {
    // The arguments are left out, because the server is never told a command's secrets.
    absl::StrAppend(&command, " ", program->argv(0), program->argv_size() > 1 ? " ..." : "");
  }
  return Printable(
      absl::StrCat("it uses Open MPI, which needs PMIx, and Muster serves only the "
                   "PMI of MPICH and its family; use: muster run -n 1 -- ",
                   command, "; or ", kHowToKeepMpiApart));
}

}  // namespace muster
