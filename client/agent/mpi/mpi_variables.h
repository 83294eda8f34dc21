// What a task's environment tells MPI libraries. Nothing here does I/O.
//
// MPICH and its family are sent to the agent's PmiServer. Open MPI speaks only PMIx, and without a
// PMIx server it would make each task a world of its own. So it is given settings on which its
// MPI_Init fails, and which an mpirun inside the task replaces. A program that never calls MPI_Init
// notices none of this, however it is linked.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/agent/task/task_context.h"

namespace muster {

// This ends each message about a task that may not have meant to join an MPI world.
inline constexpr char kHowToKeepMpiApart[] =
    "if the tasks are not meant to be one MPI world, pass --framework torch,tf,no-mpi";

// Whether the task's MPI_Init is to join it to the job's other ranks.
bool TakesPartInMpi(const TaskContext& context);

// This does nothing unless the context has a PmiContact.
void AddMpiVariables(const TaskContext& context, Variables& variables);
// Whether an inherited variable would wrongly send MPI to whatever started the agent, so that the
// task must not get it.
bool IsOuterMpiVariable(absl::string_view name, const TaskContext& context);

// The first says whether a task's stderr shows that Open MPI failed on those settings, and the
// second what to run instead.
bool TellsOfOpenMpi(absl::string_view errors);
std::string OpenMpiAdvice(const TaskContext& context);

}  // namespace muster
