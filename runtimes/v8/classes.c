/*
 * Finds the bodies of classes in a script. V8 names a method's class after the receiver of each
 * call, which optimized code does not keep. The class that declares it is the same in every tier.
 *
 * This only matches brackets. So it has to know comments, strings, templates and regular
 * expressions, and tells the last from a division by the token before. If the brackets do not match
 * in the end, that has gone wrong, and no class is given.
 */
#include "runtimes/v8/scripts.h"

enum {
    LONGEST_NAME = 128, /* in UTF-16 units */
    DEEPEST = 4096,
    WORD = 'a', /* stands for a name or a number as the kind of a token */
};

struct word {
    uint16_t units[LONGEST_NAME];
    uint32_t length;
};

struct bracket {
    uint32_t class;      /* whose body it is */
    uint32_t next_class; /* whose body the next brace within it opens */
    uint8_t closer;      /* a backtick for the braces in a template */
    bool has_next_class;
    bool is_condition; /* a statement follows it */
};

struct lexer {
    struct source_reader *source;
    struct word word;     /* the last one */
    struct word assigned; /* the last one before the word `class` */
    uint32_t token;       /* the last one's first character, or WORD */
    bool is_keyword;      /* the word may be one: it does not follow a dot */
    bool expects_operand, is_lost;
    bool follows_class, follows_assignment;
    size_t depth;
    struct bracket brackets[DEEPEST];
};

static bool is_in_word(uint32_t character)
{
    if (character < 0x80)
        return (character | 0x20) - 'a' < 26 || character - '0' < 10 || character == '_' ||
               character == '$' || character == '#' || character == '\\';
    return character != END_OF_SOURCE && character != 0xa0 && character != 0xfeff &&
           !is_line_end(character);
}

/* `words` has a space after each. */
static bool is_one_of(const struct lexer *lexer, const char *words)
{
    const struct word *word = &lexer->word;

    for (const char *next = words; lexer->token == WORD && lexer->is_keyword && *next;
         next = strchr(next, ' ') + 1) {
        size_t same = 0;

        while (same < word->length && word->units[same] == (uint8_t)next[same])
            same++;
        if (same == word->length && next[same] == ' ')
            return true;
    }
    return false;
}

static size_t read_word(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    memcpy(buffer, (const void *)(uintptr_t)address, size);
    return size;
}

static uint32_t name_of(struct lexer *lexer, const struct word *word)
{
    char name[SR_MAX_NAME];

    stackring_read_text(&(struct sr_text){(uintptr_t)word->units, 2 * word->length, 2},
                        &(struct memory){read_word}, name);
    return *name ? stackring_v8_add_name(lexer->source->script, name) : 0;
}

static void note_depth(struct lexer *lexer)
{
    struct script *script = lexer->source->script;

    stackring_v8_add_stretch(
        script, &script->classes,
        (struct stretch){lexer->source->position, lexer->brackets[lexer->depth].class});
}

static void open_bracket(struct lexer *lexer, uint8_t closer)
{
    struct bracket *outer = &lexer->brackets[lexer->depth];
    struct bracket bracket = {.closer = closer,
                              .is_condition = closer == ')' && is_one_of(lexer, "if while for ")};

    if (closer == '}' && outer->has_next_class) {
        bracket.class = outer->next_class;
        outer->has_next_class = false;
    }
    lexer->is_lost |= lexer->depth + 1 == DEEPEST;
    if (!lexer->is_lost)
        lexer->brackets[++lexer->depth] = bracket;
    note_depth(lexer);
}

/* Goes to the end of a string, or of a template's text. */
static void skip_quoted(struct lexer *lexer, uint32_t quote)
{
    struct source_reader *source = lexer->source;

    for (uint32_t character; (character = source_take(source)) != quote;) {
        if (character == '\\' && source_take(source) == '\r' && source->next == '\n')
            source_take(source);
        if (quote == '`' && character == '$' && source->next == '{') {
            source_take(source);
            open_bracket(lexer, '`');
            lexer->expects_operand = true;
            return;
        }
        if (character == END_OF_SOURCE || (character == '\n' && quote != '`')) {
            lexer->is_lost = true;
            break;
        }
    }
    lexer->expects_operand = false;
}

static void close_bracket(struct lexer *lexer, uint32_t closer)
{
    struct bracket bracket = lexer->brackets[lexer->depth];
    bool is_in_template = bracket.closer == '`' && closer == '}';

    lexer->is_lost |= bracket.closer != closer && !is_in_template;
    lexer->depth -= !lexer->is_lost;
    note_depth(lexer);
    lexer->expects_operand = closer == '}' || bracket.is_condition;
    if (is_in_template)
        skip_quoted(lexer, '`');
}

static void skip_line(struct source_reader *source)
{
    while (!is_line_end(source->next) && source->next != END_OF_SOURCE)
        source_take(source);
}

static void skip_comment(struct source_reader *source)
{
    if (source_take(source) == '/') {
        skip_line(source);
        return;
    }
    while (source->next != END_OF_SOURCE && (source_take(source) != '*' || source->next != '/'))
        continue;
    source_take(source);
}

static void skip_regexp(struct lexer *lexer)
{
    bool is_in_set = false;

    for (uint32_t character; (character = source_take(lexer->source)) != '/' || is_in_set;) {
        if (character == '\\')
            source_take(lexer->source);
        is_in_set = character == '[' || (is_in_set && character != ']');
        if (is_line_end(character) || character == END_OF_SOURCE) {
            lexer->is_lost = true;
            break;
        }
    }
    lexer->expects_operand = false;
}

/* A class without a name gets that of what it is assigned to. */
static void begin_class(struct lexer *lexer, bool is_named)
{
    struct bracket *bracket = &lexer->brackets[lexer->depth];

    bracket->has_next_class = true;
    bracket->next_class = name_of(lexer, is_named ? &lexer->word : &lexer->assigned);
}

static void take_word(struct lexer *lexer, uint32_t first)
{
    struct word *word = &lexer->word;

    if (first == 'c' && !lexer->follows_class) {
        lexer->assigned.length = lexer->follows_assignment ? word->length : 0;
        memcpy(lexer->assigned.units, word->units, 2 * (size_t)lexer->assigned.length);
    }
    word->units[0] = (uint16_t)first;
    for (word->length = 1; is_in_word(lexer->source->next);) {
        uint16_t unit = (uint16_t)source_take(lexer->source);

        if (word->length < LONGEST_NAME)
            word->units[word->length++] = unit;
    }
    lexer->is_keyword = lexer->token != '.';
    lexer->token = WORD;
    if (lexer->follows_class)
        begin_class(lexer, !is_one_of(lexer, "extends "));
    lexer->follows_class = first == 'c' && is_one_of(lexer, "class ");
    lexer->follows_assignment = lexer->expects_operand = false;
}

static void take_punctuation(struct lexer *lexer, uint32_t character)
{
    static const char before_operand[] =
        "return typeof case in of void delete throw new else do yield await instanceof default ";
    bool expected_operand = lexer->expects_operand;

    if (lexer->follows_class && character == '{')
        begin_class(lexer, false);
    lexer->expects_operand = true;
    if (character == '(' || character == '[' || character == '{')
        open_bracket(lexer, character == '(' ? ')' : (uint8_t)(character + 2));
    else if (character == ')' || character == ']' || character == '}')
        close_bracket(lexer, character);
    else if (character == '"' || character == '\'' || character == '`')
        skip_quoted(lexer, character);
    else if (character == '/' && (expected_operand || is_one_of(lexer, before_operand)))
        skip_regexp(lexer);
    else if ((character == '+' || character == '-') && lexer->source->next == character)
        lexer->expects_operand = source_take(lexer->source) && expected_operand;
    lexer->follows_assignment = lexer->token == WORD && (character == '=' || character == ':');
    lexer->follows_class = false;
    lexer->token = character;
}

void stackring_v8_find_classes(struct source_reader *source)
{
    struct lexer *lexer = calloc(1, sizeof *lexer);

    source->script->is_out_of_memory |= !lexer;
    if (!lexer)
        return;
    lexer->source = source;
    lexer->expects_operand = true;
    for (uint32_t character; (character = source_take(source)) != END_OF_SOURCE;) {
        if (lexer->is_lost || character <= ' ')
            continue;
        if (character == '#' && source->next == '!')
            skip_line(source);
        else if (is_in_word(character))
            take_word(lexer, character);
        else if (character == '/' && (source->next == '/' || source->next == '*'))
            skip_comment(source);
        else if (character < 0x80)
            take_punctuation(lexer, character);
    }
    if (lexer->is_lost || lexer->depth)
        vector_free(&source->script->classes);
    free(lexer);
}
