//! One function: its variables, statements and exits.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlagsData, SigRef, Signature, Value};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_jit::JITModule;
use cranelift_module::Module;
use foldhash::HashMap;

use super::layout::{CAPACITY, COUNT, END, FUEL, Place, ROW, SCRATCH, VALUES};
use super::{Status, Unit};
use crate::ir::{Column, Exit, Function, FunctionId, Invoke, Program, RUN, Statement, VariableId};
use crate::native::{self, Takes};
use crate::runtime::cells::store_text;
use crate::runtime::writer::append_text;
use crate::types::Form;

/// This much text counts as one turn of a loop.
const BYTES_PER_FUEL: u32 = 64;

/// A value in one register, or for a decimal or text in two.
#[derive(Clone, Copy)]
pub struct Held {
    pub form: Form,
    pub first: Value,
    pub second: Option<Value>,
}

pub struct Translator<'a, 'u> {
    pub builder: FunctionBuilder<'a>,
    pub(super) unit: &'a mut Unit<'u>,
    module: &'a mut JITModule,
    id: FunctionId,
    pub state: Value,
    instance: Value,
    frame: Option<Value>,
    registers: HashMap<VariableId, Variable>,
    pub native_signature: SigRef,
    text_signature: SigRef,
    store_signature: SigRef,
    pub failed: clif::Block,
    /// Writes back the cached globals, and returns the status that it is given.
    leave: clif::Block,
}

pub fn signature(module: &JITModule, program: &Program, function: &Function) -> Signature {
    let own = function.parameters.iter().flat_map(|&parameter| machine_types(program.variables[parameter].form()));
    signature_of(module, [I64, I64].iter().chain(own), &[I8])
}

fn signature_of<'a>(
    module: &JITModule,
    parameters: impl IntoIterator<Item = &'a clif::Type>,
    results: &[clif::Type],
) -> Signature {
    let mut signature = module.make_signature();
    signature.params.extend(parameters.into_iter().copied().map(AbiParam::new));
    signature.returns.extend(results.iter().copied().map(AbiParam::new));
    signature
}

pub fn machine_types(form: Form) -> &'static [clif::Type] {
    match form {
        Form::Float => &[F64],
        Form::Whole => &[I64],
        Form::Wide | Form::Bytes => &[I64, I64],
    }
}

pub(super) fn translate(unit: &mut Unit, module: &mut JITModule, mut builder: FunctionBuilder, id: FunctionId) {
    let function = &unit.program.functions[id];
    let [entry, failed, leave] = [(); 3].map(|()| builder.create_block());
    let blocks: Vec<_> = function.blocks.iter().map(|_| builder.create_block()).collect();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let parameters = builder.block_params(entry).to_vec();
    let status = builder.append_block_param(leave, I8);
    let mut translator = Translator {
        native_signature: builder.import_signature(signature_of(module, &[I64, I64], &[I8])),
        text_signature: builder.import_signature(signature_of(module, &[I64, I64, I64], &[])),
        store_signature: builder.import_signature(signature_of(module, &[I64, I64, I64], &[I8])),
        builder,
        unit,
        module,
        id,
        state: parameters[0],
        instance: parameters[1],
        frame: None,
        registers: HashMap::default(),
        failed,
        leave,
    };
    translator.enter(function, &parameters[2..]);
    translator.builder.ins().jump(blocks[0], &[]);
    for (block, &label) in function.blocks.iter().zip(&blocks) {
        translator.builder.switch_to_block(label);
        block.statements.iter().for_each(|statement| translator.statement(statement));
        translator.exit(&block.exit, &blocks);
    }
    translator.finish(status);
}

impl<'u> Translator<'_, 'u> {
    fn enter(&mut self, function: &Function, mut arguments: &[Value]) {
        if self.unit.layout.is_recursive[self.id] {
            self.frame = Some(self.call_helper("enter", Some(self.id), function.origin));
        }
        for &variable in self.cached() {
            let value = self.get(variable);
            let register = self.builder.declare_var(machine_types(value.form)[0]);
            self.builder.def_var(register, value.first);
            self.registers.insert(variable, register);
        }
        for &parameter in &function.parameters {
            let form = self.unit.program.variables[parameter].form();
            let own = arguments.split_off(..machine_types(form).len()).expect("the signature has them");
            self.assign(parameter, Held { form, first: own[0], second: own.get(1).copied() });
        }
    }

    fn finish(mut self, status: Value) {
        self.builder.switch_to_block(self.leave);
        for &variable in self.cached() {
            let value = self.get(variable);
            let (record, word) = self.cell(variable);
            self.store(value, record, word);
        }
        self.builder.ins().return_(&[status]);
        self.builder.switch_to_block(self.failed);
        self.builder.set_cold_block(self.failed);
        let status = self.builder.ins().iconst(I8, Status::Failed as i64);
        self.builder.ins().return_(&[status]);
        self.builder.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
    }

    fn cached(&self) -> &'u [VariableId] {
        if self.id == RUN { &self.unit.layout.cached } else { &[] }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Assign(target, value) | Statement::Perform(target, value) => {
                let value = self.value(value);
                self.assign(*target, value);
            }
            Statement::Bind(target, value) => {
                let value = self.value(value);
                let (record, word) = self.cell(*target);
                self.store(value, record, word);
            }
            Statement::Store { address, value } => {
                let (value, address) = (self.value(value), self.value(address).first);
                self.assign_cell(value, address, 0);
            }
            Statement::Evaluate(value) => drop(self.value(value)),
            Statement::Invoke(invoke) => self.invoke(invoke),
            Statement::Output(output) => self.output(*output),
            Statement::Poll => {
                let fuel = self.word(FUEL);
                let fuel = self.builder.ins().iadd_imm_s(fuel, -1);
                self.set_word(FUEL, fuel);
                let has_fuel = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThan, fuel, 0);
                self.unless(has_fuel, |translator| _ = translator.call_helper("poll", None, None));
            }
            Statement::Access { .. } => {}
        }
    }

    fn invoke(&mut self, invoke: &Invoke) {
        let instance = invoke.instance.as_ref().map_or(self.instance, |instance| self.value(instance).first);
        let mut arguments = vec![self.state, instance];
        for argument in &invoke.arguments {
            let argument = self.value(argument);
            arguments.extend([argument.first].into_iter().chain(argument.second));
        }
        let callee = self.module.declare_func_in_func(self.unit.ids[invoke.function], self.builder.func);
        let call = self.builder.ins().call(callee, &arguments);
        let (status, next) = (self.builder.inst_results(call)[0], self.builder.create_block());
        self.builder.ins().brif(status, self.leave, &[status.into()], next, &[]);
        self.builder.switch_to_block(next);
        if let Some(target) = invoke.result {
            let result = self.load(self.unit.program.variables[target].form(), self.state, SCRATCH);
            self.assign(target, result);
        }
    }

    fn output(&mut self, output: usize) {
        let (words, columns) = (self.unit.layout.writers[output], &self.unit.program.outputs[output].columns);
        let count = self.word(words + COUNT);
        for (index, (_, column)) in columns.iter().enumerate() {
            if let Column::Variable(variable) = column {
                let (value, start) = (self.get(*variable), self.word(words + VALUES + index));
                if value.form == Form::Bytes {
                    self.call_with_text(self.text_signature, append_text as *const () as usize, start, value);
                } else {
                    let address = self.indexed(start, count, machine_types(value.form).len());
                    self.store(value, address, 0);
                }
            }
        }
        for (input, reader) in self.unit.layout.readers.iter().enumerate() {
            if columns.iter().any(|(_, column)| matches!(column, Column::Passed(from, _) if *from == input)) {
                let (row, start) = (self.word(reader + ROW), self.word(words + VALUES + columns.len() + input));
                let address = self.indexed(start, count, 1);
                self.store(Held::whole(row), address, 0);
            }
        }
        let count = self.builder.ins().iadd_imm_s(count, 1);
        self.set_word(words + COUNT, count);
        let capacity = self.word(words + CAPACITY);
        let has_room = self.builder.ins().icmp(IntCC::UnsignedLessThan, count, capacity);
        self.unless(has_room, |translator| _ = translator.call_helper("flush", Some(output), None));
    }

    fn exit(&mut self, exit: &Exit, blocks: &[clif::Block]) {
        let status = match exit {
            Exit::Jump(target) => {
                self.builder.ins().jump(blocks[*target], &[]);
                return;
            }
            Exit::Branch(test, targets) => return self.branch(test, targets.map(|target| blocks[target])),
            Exit::Read(input, [row, none]) => return self.read(*input, blocks[*row], blocks[*none]),
            Exit::Return(value) => {
                let value = value.as_ref().map(|value| self.value(value));
                if self.frame.is_some() {
                    self.call_helper("leave", Some(self.id), None);
                }
                value.into_iter().for_each(|value| self.store(value, self.state, SCRATCH));
                Status::Done
            }
            Exit::Stop => Status::Stopped,
            Exit::Suspend => Status::Suspended,
        };
        let status = self.builder.ins().iconst(I8, status as i64);
        self.builder.ins().jump(self.leave, &[status.into()]);
    }

    fn read(&mut self, input: usize, found: clif::Block, none: clif::Block) {
        let (step, refill) = (self.builder.create_block(), self.cold_block());
        let (next, is_in_batch) = self.next_row(input);
        self.builder.ins().brif(is_in_batch, step, &[], refill, &[]);
        self.builder.switch_to_block(refill);
        let has_rows = self.call_helper("next_batch", Some(input), None);
        self.builder.ins().brif(has_rows, found, &[], none, &[]);
        self.builder.switch_to_block(step);
        self.set_word(self.unit.layout.readers[input] + ROW, next);
        self.builder.ins().jump(found, &[]);
    }

    /// The index after the current row's, and whether the batch has that row.
    pub fn next_row(&mut self, input: usize) -> (Value, Value) {
        let words = self.unit.layout.readers[input];
        let (row, end) = (self.word(words + ROW), self.word(words + END));
        let next = self.builder.ins().iadd_imm_s(row, 1);
        (next, self.builder.ins().icmp(IntCC::SignedLessThan, next, end))
    }

    /// Does something rare.
    fn unless(&mut self, usual: Value, rare: impl FnOnce(&mut Self)) {
        let (aside, next) = (self.cold_block(), self.builder.create_block());
        self.builder.ins().brif(usual, next, &[], aside, &[]);
        self.builder.switch_to_block(aside);
        rare(self);
        self.builder.ins().jump(next, &[]);
        self.builder.switch_to_block(next);
    }

    pub fn cold_block(&mut self) -> clif::Block {
        let block = self.builder.create_block();
        self.builder.set_cold_block(block);
        block
    }

    pub fn get(&mut self, variable: VariableId) -> Held {
        let form = self.unit.program.variables[variable].form();
        match self.register(variable) {
            Some(register) => Held { form, first: self.builder.use_var(register), second: None },
            None => {
                let (record, word) = self.cell(variable);
                self.load(form, record, word)
            }
        }
    }

    fn assign(&mut self, variable: VariableId, value: Held) {
        assert_eq!(value.form, self.unit.program.variables[variable].form(), "the checker converts what it assigns");
        match self.register(variable) {
            Some(register) => self.builder.def_var(register, value.first),
            None => {
                let (record, word) = self.cell(variable);
                self.assign_cell(value, record, word);
            }
        }
    }

    fn assign_cell(&mut self, value: Held, record: Value, word: usize) {
        if value.form == Form::Bytes {
            let cell = self.offset(record, word);
            let call = self.call_with_text(self.store_signature, store_text as *const () as usize, cell, value);
            let is_usual = self.builder.inst_results(call)[0];
            self.unless(is_usual, |translator| _ = translator.call_helper("poll", None, None));
        } else {
            self.store(value, record, word);
        }
    }

    fn call_with_text(&mut self, signature: SigRef, function: usize, target: Value, text: Held) -> clif::Inst {
        let function = self.constant(function as i64);
        self.builder.ins().call_indirect(
            signature,
            function,
            &[target, text.first, text.second.expect("text has a length")],
        )
    }

    /// Brings the next look at the stop signal nearer, by as much as a call's text or arrays may have cost.
    pub fn charge(&mut self, function: &native::Function, arguments: &[Held], result: Held) {
        if function.arguments().take(arguments.len()).any(|(_, parameter)| parameter.takes == Takes::Array) {
            let nothing = self.constant(0);
            return self.set_word(FUEL, nothing);
        }
        let texts = arguments.iter().chain([&result]).filter(|value| value.form == Form::Bytes);
        let lengths = texts.filter_map(|text| text.second);
        if let Some(bytes) = lengths.reduce(|sum, length| self.builder.ins().iadd(sum, length)) {
            let (cost, fuel) =
                (self.builder.ins().ushr_imm_u(bytes, i64::from(BYTES_PER_FUEL.ilog2())), self.word(FUEL));
            let fuel = self.builder.ins().isub(fuel, cost);
            self.set_word(FUEL, fuel);
        }
    }

    fn register(&mut self, variable: VariableId) -> Option<Variable> {
        if self.unit.layout.places[variable] != Place::Register {
            return self.registers.get(&variable).copied();
        }
        let of = machine_types(self.unit.program.variables[variable].form())[0];
        Some(*self.registers.entry(variable).or_insert_with(|| self.builder.declare_var(of)))
    }

    /// The record that holds a variable, and the word at which it does.
    pub fn cell(&self, variable: VariableId) -> (Value, usize) {
        match self.unit.layout.places[variable] {
            Place::State(word) => (self.state, word),
            Place::Field(word) => (self.instance, word),
            Place::Frame(word) => (self.frame.expect("a recursive function has a frame"), word),
            Place::Register => unreachable!("a variable whose address is taken is not in a register"),
        }
    }

    pub fn load(&mut self, form: Form, record: Value, word: usize) -> Held {
        let mut parts = machine_types(form)
            .iter()
            .zip(word..)
            .map(|(&of, word)| self.builder.ins().load(of, MemFlagsData::trusted(), record, word as i32 * 8));
        Held { form, first: parts.next().expect("every form has a word"), second: parts.next() }
    }

    pub fn store(&mut self, value: Held, record: Value, word: usize) {
        for (part, word) in [value.first].into_iter().chain(value.second).zip(word..) {
            self.builder.ins().store(MemFlagsData::trusted(), part, record, word as i32 * 8);
        }
    }

    pub fn word(&mut self, word: usize) -> Value {
        self.load(Form::Whole, self.state, word).first
    }

    fn set_word(&mut self, word: usize, value: Value) {
        self.store(Held::whole(value), self.state, word);
    }

    pub fn offset(&mut self, record: Value, word: usize) -> Value {
        self.builder.ins().iadd_imm_s(record, word as i64 * 8)
    }

    /// The address of an item in an array of items of this many words.
    pub fn indexed(&mut self, start: Value, index: Value, words: usize) -> Value {
        let bytes = self.builder.ins().imul_imm_s(index, words as i64 * 8);
        self.builder.ins().iadd(start, bytes)
    }

    pub fn constant(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }
}

impl Held {
    pub fn whole(first: Value) -> Self {
        Self { form: Form::Whole, first, second: None }
    }

    pub fn float(first: Value) -> Self {
        Self { form: Form::Float, first, second: None }
    }
}
