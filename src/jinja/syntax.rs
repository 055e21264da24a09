//! A parsed template. Chains of operators, filters and `elif`s are lists, so only brackets and blocks make it deep.

pub type Block = Vec<(u32, Statement)>;

pub enum Statement {
    Text(String),
    Print(Expression),
    If(Vec<(Expression, Block)>),
    For(Box<For>),
    Set(Target, Expression),
    /// `set` around a block; without a target, `filter`.
    Capture(Option<Target>, Vec<Step>, Block),
    /// A block with variables of its own.
    With(Vec<(Target, Expression)>, Block),
    /// Runs another file in this scope. `from … import` is that without its text.
    Include {
        file: Expression,
        prints: bool,
    },
    Break,
    Continue,
}

pub struct For {
    pub target: Target,
    pub items: Expression,
    pub condition: Option<Expression>,
    pub is_recursive: bool,
    pub body: Block,
    pub otherwise: Block,
}

pub struct Macro {
    pub name: String,
    pub parameters: Vec<(String, Option<Expression>)>,
    /// Whether its body mentions `varargs`, and `kwargs`.
    pub takes_more: [bool; 2],
    pub body: Block,
}

pub enum Target {
    Name(String),
    /// Of a namespace.
    Field(String, String),
    Unpack(Vec<Target>),
}

pub enum Expression {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Name(String),
    List(Vec<Expression>),
    Tuple(Vec<Expression>),
    /// Keys and values take turns.
    Dict(Vec<Expression>),
    /// By its index in the program.
    Macro(usize),
    Unary(&'static str, Box<Expression>),
    /// Operators of one precedence, from the left.
    Chain(Box<Expression>, Vec<(&'static str, Expression)>),
    Steps(Box<Expression>, Vec<Step>),
    /// Conditions with their values, then the value if none holds.
    Choice(Vec<(Expression, Expression)>, Option<Box<Expression>>),
}

pub enum Step {
    Attribute(String),
    Item(Expression),
    Slice(Box<[Expression; 3]>),
    Call(Vec<Argument>),
    Filter(String, Vec<Argument>),
    Test { name: String, arguments: Vec<Argument>, is_negated: bool },
}

pub enum Argument {
    Positional(Expression),
    Named(String, Expression),
    /// `*list`
    Spread(Expression),
    /// `**dict`
    SpreadNamed(Expression),
}
