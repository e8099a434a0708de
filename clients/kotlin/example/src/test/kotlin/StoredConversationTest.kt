import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.flow.transformWhile
import stipend.client.toRefusal
import stipend.client.userMessage
import stipend.v1.ConversationState
import stipend.v1.Decision
import stipend.v1.ErrorReason
import stipend.v1.Event
import stipend.v1.createConversationRequest
import stipend.v1.sendTurnRequest
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertTrue
import kotlin.time.Duration.Companion.seconds

class StoredConversationTest {
    private fun assertNumbered(events: List<Event>) = assertEquals((1L..events.size).toList(), events.map { it.number })

    private fun Person.assertWhole(events: List<Event>) {
        assertEquals("Hello, world", events.text())
        assertTrue(events.last().hasTurnCompleted())
        assertNumbered(events)
        assertEquals(1, charged())
    }

    private fun Person.resumeAfter(fault: String) = { event: Event ->
        if (event.textDelta.text == "Hello") {
            stage(fault)
            stage("restore")
            stage("release", words("hold"))
        }
    }

    @Test
    fun `a cut turn resumes to the whole answer`() = staged {
        assertWhole(client.createConversation().send(words("hold")).onEach(resumeAfter("cut")).toList())
    }

    @Test
    fun `a silenced turn resumes to the whole answer`() = staged {
        assertWhole(connect(silence = 3.seconds).createConversation().send(words("hold")).onEach(resumeAfter("silence")).toList())
    }

    @Test
    fun `a watch outlives its tokens`() = staged {
        val conversation = client.createConversation()
        conversation.send(words("hold")).first()
        var refreshes = 0
        val watcher = connect { refresh ->
            if (refresh && ++refreshes == 2) token.also { stage("release", words("hold")) } else stage("brief-token", subject)
        }
        assertWhole(watcher.conversation(conversation.id).events().toList())
        assertEquals(2, refreshes)
    }

    @Test
    fun `progress resets the count of retries`() = staged {
        val conversation = client.createConversation()
        conversation.send("hi").toList()
        var turns = 0
        val events = connect(retries = 1).conversation(conversation.id).events(follow = true).transformWhile { event ->
            emit(event)
            if (event.hasTurnCompleted() && ++turns < 3) {
                listOf("cut", "restore").forEach(::stage)
                connect().conversation(conversation.id).send("hi").toList()
            }
            turns < 3
        }.toList()
        assertEquals("You said: hi".repeat(3), events.text())
        assertNumbered(events)
    }

    @Test
    fun `a turn whose replica restarts fails, and the next is answered`() = staged {
        val conversation = client.createConversation()
        val failed = conversation.send(words("hold")).onEach { if (it.hasTextDelta()) listOf("kill", "start").forEach(::stage) }.toList()
        assertEquals(ErrorReason.ERROR_REASON_INTERRUPTED, failed.last().turnFailed.toRefusal().reason)
        val next = conversation.send("hi").toList()
        assertTrue(next.last().hasTurnCompleted())
        assertNumbered(failed + next)
    }

    @Test
    fun `a permission is asked and answered, and a repeat replays the turn`() = staged {
        val conversation = client.createConversation(createConversationRequest { mode = "notes" })
        val turn = conversation.send(
            sendTurnRequest {
                requestId = "mine"
                message = userMessage("clear")
            },
        )
        val asked = turn.toList()
        assertEquals("clear_notes", asked.last().permissionAsked.call.name)
        assertEquals(asked, turn.toList())
        conversation.reply(asked.last().permissionAsked, Decision.DECISION_ALLOW)
        val rest = conversation.events(asked.last().number).toList()
        assertEquals("Cleared.", rest.text())
        assertTrue(rest.any { it.hasToolCompleted() })
        assertEquals(asked + rest, turn.toList())
    }

    @Test
    fun `a turn is stopped`() = staged {
        val conversation = client.createConversation()
        val events = conversation.send(words("hold")).onEach { if (it.hasTextDelta()) conversation.stop() }.toList()
        stage("release", words("hold"))
        assertTrue(events.last().hasTurnStopped())
        assertEquals(ConversationState.CONVERSATION_STATE_IDLE, conversation.get().state)
    }
}
