//! One segment's way through a program.

use std::ops::Range;
use std::task::Waker;

use smallvec::SmallVec;

use super::call::Progress;
use super::step::Step;
use super::{Fault, Resources};
use crate::Links;
use crate::memory::Memory;
use crate::plan::Plan;
use crate::plan::program::{Instruction, ValueId};
use crate::wire::Form;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// It has not arrived, or has not been computed.
    Awaited,
    /// A device is producing its bytes.
    Downloading,
    Ready,
}

/// A value in one segment.
pub struct Cell {
    pub state: State,
    pub form: Form,
    pub contributions: u32,
    /// A copy on the host.
    pub bytes: Option<Vec<u8>>,
    /// The part of that copy which a device has produced so far.
    pub downloaded: Option<Vec<u8>>,
    /// Bytes that were read straight into the first output, and so are not in the frame.
    pub landed: Range<usize>,
    /// The caller's memory that holds it.
    pub home: Option<usize>,
    pub uses: u32,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    instruction: usize,
    /// Elements of that instruction's device job that were taken so far.
    done: usize,
}

pub struct Pass {
    pub segment: u32,
    pub cells: Vec<Cell>,
    cursors: SmallVec<[Cursor; 2]>,
}

/// All that a pass works with.
pub struct Context<'a, 'm> {
    pub plan: &'a Plan,
    pub progress: &'a mut Progress,
    pub memories: &'a mut [Memory<'m>],
    pub resources: &'a mut Resources,
    pub links: &'a mut dyn Links,
    pub waker: &'a Waker,
}

/// A value that is still in the link's buffer. It is copied only if it cannot be used up at once.
pub type Arrival<'a> = Option<(ValueId, &'a [u8])>;

impl Pass {
    /// `spent` is a finished pass, whose allocation is used again.
    pub fn new(plan: &Plan, segment: u32, spent: Option<Self>) -> Self {
        let form = if plan.kernel.is_some() { Form::Raw } else { Form::Final };
        let mut cells = spent.map(|pass| pass.cells).unwrap_or_default();
        cells.clear();
        cells.extend(plan.program.values.iter().map(|value| Cell {
            state: if value.input.is_some() { State::Ready } else { State::Awaited },
            form,
            contributions: 1,
            bytes: None,
            downloaded: None,
            landed: 0..0,
            home: value.input.map(|input| plan.inputs.start + input),
            uses: value.uses,
        }));
        Self { segment, cells, cursors: SmallVec::from_elem(Cursor::default(), plan.program.lanes.len()) }
    }

    pub fn is_done(&self, plan: &Plan) -> bool {
        self.cursors.iter().zip(&plan.program.lanes).all(|(cursor, lane)| cursor.instruction == lane.len())
    }

    /// Whether a value has yet to arrive, and its lane has nothing to do before writing it to the output.
    pub fn waits_to_store(&self, plan: &Plan, value: ValueId) -> bool {
        let lane = plan.program.values[value].lane;
        let next = plan.program.lanes[lane].get(self.cursors[lane].instruction);
        self.cells[value].state == State::Awaited
            && matches!(next, Some(&Instruction::Store { value: next, output: 0 }) if next == value)
    }

    /// Runs a lane until it has to wait, and says whether it moved.
    pub fn run(&mut self, lane: usize, arrival: Arrival, context: &mut Context) -> Result<bool, Fault> {
        let (plan, start) = (context.plan, self.cursors[lane].instruction);
        while let Some(instruction) = plan.program.lanes[lane].get(self.cursors[lane].instruction) {
            let piece = plan.piece(instruction.value(), self.segment);
            let (cells, done) = (&mut self.cells[..], &mut self.cursors[lane].done);
            let mut step = Step { segment: self.segment, piece, cells, done, arrival, context };
            // Short chunks run out first. Only the first segment is sent even when empty.
            if (piece.len > 0 || self.segment == 0) && !step.execute(instruction)? {
                break;
            }
            self.cursors[lane] = Cursor { instruction: self.cursors[lane].instruction + 1, done: 0 };
        }
        Ok(self.cursors[lane].instruction > start)
    }
}
