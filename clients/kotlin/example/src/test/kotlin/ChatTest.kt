import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.flow.collect
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.launch
import kotlinx.coroutines.withTimeout
import stipend.client.AppTool
import stipend.client.Refusal
import stipend.client.ToolLimit
import stipend.v1.ErrorReason
import stipend.v1.Stop
import stipend.v1.askRequest
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

class ChatTest {
    private fun clock(handler: suspend (String) -> String) = listOf(AppTool("clock", "The time.", """{"type": "object"}""", handler))

    private val toolRound = listOf("user text", "assistant provider_block tool_call", "user tool_result")

    @Test
    fun `the tool loop keeps signed reasoning`() = staged {
        val chat = client.chat(askRequest { requestId = "not for each round" }, clock { if ("UTC" in it) "noon" else "unknown" })
        val events = chat.send(words("clock")).toList()
        assertEquals("It is noon", events.text())
        assertEquals(toolRound + "assistant text", chat.history.outline())
        assertEquals(events.first { it.hasFinished() }.finished.getMessages(0), chat.history[1])
        assertContains(stage("last-request", words("clock")), "\"signed\"")

        client.chat(tools = clock { "" }, history = chat.history).send(words("again")).collect()
        assertContains(stage("last-request", words("again")), "\"signed\"")
    }

    @Test
    fun `a forced tool holds for the first round`() = staged {
        client.chat(askRequest { toolChoice = "required" }, clock { "noon" }).send(words("clock")).collect()
        assertEquals(false, "tool_choice" in stage("last-request", words("clock")))
    }

    @Test
    fun `the tool loop is bounded`() = staged {
        var runs = 0
        val chat = client.chat(tools = clock { "${++runs}" }, maxRounds = 3)
        assertEquals(3, assertFailsWith<ToolLimit> { chat.send(words("loop")).collect() }.rounds)
        assertEquals(2 to 3, runs to charged())
        assertEquals("You said: hi", chat.send("hi").toList().text())
    }

    @Test
    fun `a handler's failure or timeout is an error result`() = staged {
        for (tools in listOf(clock { error("No clock.") }, clock { withTimeout(1) { awaitCancellation() } })) {
            val chat = client.chat(tools = tools)
            chat.send(words("clock")).collect()
            assertTrue(chat.history[2].getParts(0).toolResult.isError)
            assertEquals(toolRound + "assistant text", chat.history.outline())
        }
    }

    @Test
    fun `a send that is declined, rejected or broken adds nothing`() = staged {
        val chat = client.chat()
        chat.send("hi").first { it.hasFinished() }
        val before = chat.history
        assertEquals(listOf("user text", "assistant text"), before.outline())
        assertEquals(Stop.STOP_REFUSAL, chat.send("decline").toList().last().finished.stop)
        assertEquals(before, chat.history)
        assertEquals(ErrorReason.ERROR_REASON_PROVIDER_REFUSED, assertFailsWith<Refusal> { chat.send("reject").collect() }.reason)
        assertEquals(before, chat.history)
        assertEquals(ErrorReason.ERROR_REASON_PROVIDER_FAILED, assertFailsWith<Refusal> { chat.send("break").collect() }.reason)
        assertEquals(before, chat.history)
    }

    @Test
    fun `a tool result that is too large takes the whole send out`() = staged {
        val chat = client.chat(tools = clock { "x".repeat(4_000_001) })
        assertEquals(ErrorReason.ERROR_REASON_TOO_LARGE, assertFailsWith<Refusal> { chat.send(words("clock")).collect() }.reason)
        assertEquals(emptyList(), chat.history)
    }

    @Test
    fun `a tool that has run is kept after another refusal`() = staged {
        val chat = client.chat(tools = clock { stage("use-up", subject).let { "noon" } })
        assertEquals(ErrorReason.ERROR_REASON_LIMIT_REACHED, assertFailsWith<Refusal> { chat.send(words("clock")).collect() }.reason)
        assertEquals(toolRound, chat.history.outline())
    }

    @Test
    fun `a cancelled send adds nothing, and no other runs beside it`() = staged {
        val chat = client.chat()
        val writing = CompletableDeferred<Unit>()
        val send = launch { chat.send(words("hold")).collect { if (it.hasTextDelta()) writing.complete(Unit) } }
        writing.await()
        assertFailsWith<IllegalStateException> { chat.send("hi").collect() }
        send.cancel()
        assertEquals("You said: hi", chat.send("hi").toList().text())
        stage("release", words("hold"))
        assertEquals(listOf("user text", "assistant text"), chat.history.outline())
    }

    @Test
    fun `a cancellation in a handler is no error result`() = staged {
        val running = CompletableDeferred<Unit>()
        val chat = client.chat(tools = clock { running.complete(Unit).let { awaitCancellation() } })
        val send = launch { chat.send(words("clock")).collect() }
        running.await()
        send.cancelAndJoin()
        assertEquals(toolRound.take(2), chat.history.outline())
    }

    @Test
    fun `a mode's tool is kept once, also after a cancellation`() = staged {
        val ran = listOf("user text", "assistant tool_call", "user tool_result")
        val cancelled = client.chat(askRequest { mode = "notes" })
        cancelled.send(words("list")).first { it.hasTextDelta() }
        stage("release", words("list"))
        assertEquals(ran, cancelled.history.outline())

        val whole = client.chat(askRequest { mode = "notes" })
        whole.send(words("list")).collect()
        assertEquals(ran + "assistant text", whole.history.outline())
    }
}
