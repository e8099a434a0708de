package stipend.client

import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.catch
import kotlinx.coroutines.flow.emitAll
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.isActive
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import stipend.v1.AskRequest
import stipend.v1.AskResponse
import stipend.v1.ErrorReason
import stipend.v1.Finished
import stipend.v1.Message
import stipend.v1.Part
import stipend.v1.Role
import stipend.v1.Stop
import stipend.v1.ToolCall
import stipend.v1.copy
import stipend.v1.part
import java.util.concurrent.atomic.AtomicReference
import kotlin.coroutines.CoroutineContext

/** The refusals that every later question would meet too, if what was sent stayed in the history. */
private val rejections = setOf(
    ErrorReason.ERROR_REASON_PROVIDER_REFUSED,
    ErrorReason.ERROR_REASON_CONTEXT_OVERFLOW,
    ErrorReason.ERROR_REASON_TOO_LARGE,
    ErrorReason.ERROR_REASON_MALFORMED,
    ErrorReason.ERROR_REASON_QUESTION_OVER_BUDGET,
)

/** A conversation that the app holds, with the app's tools. [Stipend.chat] makes one. */
public class Chat internal constructor(
    private val client: Stipend,
    private val template: AskRequest,
    private val tools: List<AppTool>,
    private val maxRounds: Int,
    history: List<Message>,
) {
    init {
        require(maxRounds > 0) { "maxRounds must be at least 1." }
    }

    private val sender = AtomicReference<CoroutineContext?>()
    private val sending = Mutex()

    /**
     * The whole turns so far. A send joins it with the model's first whole turn, before that event is given, and
     * leaves it again only if it is declined or rejected for what it holds.
     */
    @Volatile
    public var history: List<Message> = history
        private set

    /** Sends a text, as the other [send] does parts. */
    public fun send(text: String): Flow<AskResponse> = send(userMessage(text).partsList)

    /**
     * Asks, runs the tools that the model calls, and asks again until it answers. Each round has its own `started` and `finished`.
     *
     * @throws ToolLimit if the last round still calls tools.
     * @throws IllegalStateException while another send is being collected. One that is cancelled is waited for.
     */
    public fun send(parts: List<Part>): Flow<AskResponse> = flow {
        val own = currentCoroutineContext()
        val other = sender.getAndUpdate { if (it?.isActive == true) it else own }
        check(other?.isActive != true) { "Another send is still running." }
        try {
            sending.withLock { emitAll(rounds(userMessage(parts))) }
        } finally {
            sender.compareAndSet(own, null)
        }
    }

    private fun rounds(message: Message): Flow<AskResponse> = flow {
        val before = history
        for (round in 1..maxRounds) {
            var calls = emptyList<ToolCall>()
            val sent = if (round == 1) before + message else history
            val checkpoints = mutableListOf<Message>()
            fun keep(added: List<Message>) {
                if (added.isNotEmpty()) history = sent + added
            }
            val events = client.ask(question(sent, round)).onEach { event ->
                when {
                    event.hasCheckpoint() -> keep(checkpoints.apply { addAll(event.checkpoint.messagesList) })
                    event.hasUnfinished() -> keep(event.unfinished.messagesList)
                    event.finished.stop == Stop.STOP_REFUSAL -> history = before
                    event.hasFinished() -> keep(event.finished.messagesList)
                }
                if (event.finished.stop == Stop.STOP_TOOL_CALLS) calls = event.finished.unansweredCalls()
            }
            emitAll(
                events.catch { error ->
                    if (error is Refusal && error.reason in rejections) history = before
                    throw error
                },
            )
            if (calls.isEmpty()) return@flow
            if (round < maxRounds) answer(calls)
        }
        throw ToolLimit(maxRounds)
    }

    /** Keeps each result as it comes, so that a cancellation loses none. */
    private suspend fun answer(calls: List<ToolCall>) {
        val called = history
        val results = mutableListOf<Part>()
        for (call in calls) {
            results += part { toolResult = tools.resultOf(call) }
            history = called + userMessage(results)
        }
    }

    private fun question(sent: List<Message>, round: Int): AskRequest = template.copy {
        // Each round is a question of its own.
        clearRequestId()
        // A forced tool holds for the first round, or the model could never answer.
        if (round > 1 && toolChoice != "none") clearToolChoice()
        messages.clear()
        messages += sent
        tools += this@Chat.tools.map { it.definition }
        if (mode.isNotEmpty()) checkpoints = true
    }
}

/** The last model turn's calls, without those that a mode has answered. */
private fun Finished.unansweredCalls(): List<ToolCall> {
    val turn = messagesList.indexOfLast { it.role == Role.ROLE_ASSISTANT }
    val parts = messagesList.drop(maxOf(turn, 0)).flatMap { it.partsList }
    val answered = parts.filter { it.hasToolResult() }.map { it.toolResult.callId }
    return parts.filter { it.hasToolCall() }.map { it.toolCall }.filter { it.callId !in answered }
}
