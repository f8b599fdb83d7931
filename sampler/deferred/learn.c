/* Answers what a walk asks about a process's machine code: see source.h. */
#include "base/minmax.h"
#include "bpf/walk/rules.h"
#include "sampler/deferred/source.h"
#include "sampler/kernel/answers.h"
#include "unwind/code/forward.h"

static uint64_t key_of(const struct sample_source *source, enum sr_question question,
                       uint64_t subject)
{
    return sr_question_key(source->source.salt, source->sample->process->key, question, subject);
}

static uint64_t recall(const struct sample_source *source, enum sr_question question,
                       uint64_t subject)
{
    return stackring_answer_find(source->deferred->programs, key_of(source, question, subject));
}

static void enter(const struct sample_source *source, enum sr_question question, uint64_t subject,
                  uint64_t answer)
{
    stackring_answer_enter(source->deferred->programs, key_of(source, question, subject), answer);
}

/* Takes the walk's latest step again, by another table. */
static bool leads_to_same_frame(const struct host_walk *host, uint64_t address,
                                const word_vector *table)
{
    const struct unwind_state *walked = &host->walk.state;
    struct unwind_state again = {{walked->before, .interrupted = host->walk.callee.was_interrupted},
                                 walked->thread};
    struct unwind_env env = host->env;
    const uint64_t *ours = again.frame.registers.value, *theirs = walked->frame.registers.value;

    env.words = table->items;
    env.word_count = table->count;
    return unwind_step(&env, env.arch, unwind_table_find(&env, 0, address), &again) == UNWIND_OK &&
           ours[env.arch->sp] == theirs[env.arch->sp] && ours[UNWIND_PC] == theirs[UNWIND_PC];
}

int stackring_learn_end(struct walk_source *base, struct host_walk *host)
{
    const struct sample_source *source = (struct sample_source *)base;
    const struct sr_walk *walk = &host->walk;
    struct deferred *deferred = source->deferred;
    uint64_t subject = walk->words ? walk->frames[walk->words - 1] & ~SR_MARKS : 0;
    uint64_t answer = recall(source, SR_QUESTION_END, subject),
             address = walk->callee.frame & SR_MAX_ADDRESS;
    uint16_t module = (uint16_t)(walk->callee.frame >> STACKRING_BIT_MODULE);
    uint8_t end = STACKRING_END_BAD_RETURN_ADDRESS;
    struct unwind_table table = {0};
    struct elf_file file;

    if (answer)
        return (uint8_t)(answer - 1);
    /* Only a step by the full rule leaves the callee's registers. */
    if (!walk->keeps_all_registers)
        return WALK_RESTARTED;
    if (!module || (walk->callee.frame & STACKRING_FRAME_WIDE))
        return end;
    if (stackring_module_open_elf(deferred->processes, source->sample->process,
                                  deferred->modules->by_id.items[module], &file) &&
        allocated(deferred->common, stackring_infer_function(&file, address, &table) != -ENOMEM)) {
        if (table.words.count && leads_to_same_frame(host, address, &table.words))
            end = STACKRING_END_COMPLETE;
        enter(source, SR_QUESTION_END, subject, end + 1U);
    }
    vector_free(&table.words);
    stackring_module_close_elf(&file);
    return end;
}

struct lesson {
    const struct sample_source *source;
    struct host_walk *host;
    const struct deferred_sample *sample;
    struct running_code code;
    uint64_t word;    /* of code, around the frame's address */
    bool lacks_stack; /* so that a failure says nothing about the code */
};

/* The kernel copies code after the stacks, so its blocks are the sample's last. */
static const uint8_t *copy_of_code(const struct deferred_sample *sample, uint64_t address)
{
    const stack_copy *blocks = &sample->blocks;

    if (address - sample->record.copied_code >= SR_COPIED_CODE)
        return NULL;
    for (size_t i = 1; i <= MIN(blocks->count, SR_COPIED_CODE / SR_BLOCK); i++) {
        const struct sr_block *block = blocks->items[blocks->count - i];

        if (block->size == SR_BLOCK && address - block->address < SR_BLOCK)
            return block->bytes + (address - block->address);
    }
    return NULL;
}

/* The sample's copy of the code comes before the process's, which may have changed. */
static size_t read_code_part(const struct lesson *lesson, uint64_t address, void *buffer,
                             size_t size)
{
    const uint8_t *copy = copy_of_code(lesson->sample, address);

    size = MIN(size, SR_BLOCK - address % SR_BLOCK);
    if (copy)
        memcpy(buffer, copy, size);
    else
        memory_read(lesson->source->source.memory, address, buffer, size);
    return size;
}

static void read_code(void *lesson, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;)
        done += read_code_part(lesson, address + done, (uint8_t *)buffer + done, size - done);
}

static bool is_return_address(struct lesson *lesson, uint64_t address)
{
    const struct process *process = lesson->sample->process;

    if (recall(lesson->source, SR_QUESTION_RETURN, address))
        return true;
    if (!stackring_space_find(&process->space, address - 1, process->died_ns - 1) ||
        !stackring_follows_call(&lesson->code, address))
        return false;
    enter(lesson->source, SR_QUESTION_RETURN, address, true);
    return true;
}

static bool fits(void *context, union unwind_quick rule)
{
    struct lesson *lesson = context;
    const struct unwind_state *state = &lesson->host->walk.state;
    uint64_t sp = state->frame.registers.value[lesson->code.arch->sp], address;

    if (unwind_stack_word(&lesson->host->env, unwind_quick_slots(&rule, sp, 0).ra, &address))
        return is_return_address(lesson, address & state->thread.address_mask);
    lesson->lacks_stack = true;
    return false;
}

/* For a frame that keeps a frame pointer, the guess is as good, and needs no rule for each address.
 */
static bool keeps_frame_pointer(const struct unwind_arch *arch, const struct unwind_frame *frame,
                                union unwind_quick rule)
{
    const uint64_t *registers = frame->registers.value;

    return rule.fp_below == 8 &&
           unwind_quick_slots(&rule, registers[arch->sp], 0).fp == registers[arch->fp];
}

static union unwind_quick learn_rule(struct lesson *lesson, uint64_t address)
{
    struct host_walk *host = lesson->host;
    const struct unwind_frame *frame = &host->walk.state.frame;
    struct space *space = &lesson->sample->process->space;
    struct mapping *mapping =
        stackring_space_find(space, address, lesson->sample->record.sample.time_ns);
    union unwind_quick rule = {.kind = UNWIND_RULE_GENERAL};

    if (!mapping || !lesson->word)
        return rule;
    lesson->code.start = mapping->start;
    rule = stackring_rule_by_return(&lesson->code, frame->registers.value[UNWIND_PC]);
    if (!rule.kind || keeps_frame_pointer(lesson->code.arch, frame, rule))
        rule = (union unwind_quick){.kind = UNWIND_RULE_GENERAL};
    /* A failure stands only if it has had the stack, and the code as it was when it ran. */
    if (rule.kind != UNWIND_RULE_GENERAL ||
        (!lesson->lacks_stack && copy_of_code(lesson->sample, address))) {
        enter(lesson->source, SR_QUESTION_RULE, sr_code_subject(address, lesson->word), rule.word);
        stackring_space_note_lesson(space, mapping, rule.kind != UNWIND_RULE_GENERAL);
    }
    return rule;
}

bool stackring_learn_step(struct walk_source *base, struct host_walk *host, uint64_t address)
{
    const struct sample_source *source = (struct sample_source *)base;
    const struct unwind_arch *arch = host->env.arch;
    struct lesson lesson = {
        source, host, source->sample, {arch, .read = read_code, .fits = fits, .context = &lesson}};

    /* On arm64 a guess leaves the stack pointer unknown. */
    if (arch->has_link_register && host->walk.state.frame.guessed)
        return false;
    lesson.code.loop = sr_rule_of_loop(&host->env, &host->walk.found);
    if (lesson.code.loop.kind && fits(&lesson, lesson.code.loop))
        return false;
    read_code(&lesson, address & -8ULL, &lesson.word, sizeof lesson.word);

    union unwind_quick rule = {
        .word = recall(source, SR_QUESTION_RULE, sr_code_subject(address, lesson.word))};

    if (!rule.kind || (rule.kind != UNWIND_RULE_GENERAL && !fits(&lesson, rule)))
        rule = learn_rule(&lesson, address);
    return rule.kind != UNWIND_RULE_GENERAL && stackring_walk_step_as_learnt(host, rule);
}
