//! One segment's way through a program.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::fault::Fault;
use super::instruction::{Context, Execution};
use super::value::{Arrival, Cell, Location, Values};
use crate::memory::Memory;
use crate::plan::Plan;
use crate::plan::program::{Instruction, ValueId};
use crate::wire::Form;

/// How far a lane has come.
#[derive(Clone, Copy, Default)]
struct Cursor {
    instruction: usize,
    /// Elements of that instruction's device job that were taken so far.
    done: usize,
}

/// The passes of a call's open segments, oldest first.
#[derive(Default)]
pub struct Window {
    pub passes: VecDeque<Pass>,
    /// The allocation of a pass that has ended, for the next.
    spare_cells: Vec<Cell>,
}

impl Window {
    pub fn open(&mut self, plan: &Plan, segment: u32) {
        self.passes.push_back(Pass::new(plan, segment, std::mem::take(&mut self.spare_cells)));
    }

    /// Removes the oldest passes, as far as they have ended.
    pub fn retire(&mut self, plan: &Plan) {
        while self.passes.front().is_some_and(|pass| pass.is_done(plan))
            && let Some(pass) = self.passes.pop_front()
        {
            self.spare_cells = pass.cells;
            self.spare_cells.clear();
        }
    }
}

pub struct Pass {
    segment: u32,
    pub cells: Vec<Cell>,
    cursors: SmallVec<[Cursor; 2]>,
}

impl Pass {
    fn new(plan: &Plan, segment: u32, mut cells: Vec<Cell>) -> Self {
        let form = if plan.kernel.is_some() { Form::Raw } else { Form::Final };
        let in_input = |input| Location::Caller { memory: plan.inputs.start + input };
        cells.extend(plan.program.values.iter().map(|value| Cell {
            location: value.input.map_or(Location::Awaited, in_input),
            form,
            contributions: 1,
            download: Vec::new(),
            uses: value.uses,
        }));
        Self { segment, cells, cursors: SmallVec::from_elem(Cursor::default(), plan.program.lanes.len()) }
    }

    fn is_done(&self, plan: &Plan) -> bool {
        self.cursors.iter().zip(&plan.program.lanes).all(|(cursor, lane)| cursor.instruction == lane.len())
    }

    /// Whether a value has yet to arrive, and its lane has nothing to do before writing it to the output.
    pub fn waits_to_store(&self, plan: &Plan, value: ValueId) -> bool {
        let lane = plan.program.values[value].lane;
        let next = plan.program.lanes[lane].get(self.cursors[lane].instruction);
        matches!(self.cells[value].location, Location::Awaited)
            && matches!(next, Some(&Instruction::Store { value: next, output: 0 }) if next == value)
    }

    /// Runs a lane until it has to wait, and says whether it moved.
    pub fn run(
        &mut self,
        plan: &Plan,
        lane: usize,
        arrival: Arrival,
        memories: &mut [Memory],
        context: &mut Context,
    ) -> Result<bool, Fault> {
        let (cursor, segment) = (&mut self.cursors[lane], self.segment);
        let start = cursor.instruction;
        while let Some(instruction) = plan.program.lanes[lane].get(cursor.instruction) {
            let piece = plan.piece(instruction.value(), segment);
            let values = Values { plan, piece, cells: &mut self.cells, arrival, memories };
            let mut execution = Execution { segment, values, done: &mut cursor.done, context };
            // Short chunks run out first. Only the first segment is sent even when empty.
            if (piece.len > 0 || segment == 0) && !execution.run(instruction)? {
                break;
            }
            *cursor = Cursor { instruction: cursor.instruction + 1, done: 0 };
        }
        Ok(cursor.instruction > start)
    }
}
