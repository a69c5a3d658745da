// Any reducer over any sweep; see sweep.cuh for what a thread owns. Macros: REDUCER, whose header the launcher
// puts before this file.
#include "sweep/sweep.cuh"

KERNEL fold(const METRIC metric, const Plan plan, const REDUCER reducer, int64 first_task, int64 end_task) {
  const int64 index = first_task + same_in_all_lanes(int(thread_index() / WARP));
  if (index >= end_task) return;  // whole warps leave together
  Task task;
  task.group = plan.first_group + int(index % plan.n_groups);
  task.slice = int(index / plan.n_groups);
  task.first_row = plan.row_bounds[task.group];
  task.end_row = min(plan.row_bounds[task.group + 1], plan.n_rows);
  task.begin = plan.column_bounds[task.slice];
  task.end = min(plan.column_bounds[task.slice + 1], plan.n_columns);
  task.slot = task.slice * plan.stride + task.row(0);
  if constexpr (Plan::windowed) {
    task.begin = max(task.begin, plan.windows[2 * task.group]);
    task.end = min(task.end, plan.windows[2 * task.group + 1]);
  }
  if constexpr (Plan::omit == OMIT_LOWER) task.begin = max(task.begin, task.first_row);
  if (task.begin >= task.end) return;

  REDUCER::Fold state(reducer, plan, task);
  Sweep<REDUCER::Fold>(metric, plan, task, state).run();
  state.finish();
}
