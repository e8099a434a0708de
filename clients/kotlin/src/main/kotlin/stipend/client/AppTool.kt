package stipend.client

import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import stipend.v1.Tool
import stipend.v1.ToolCall
import stipend.v1.ToolResult
import stipend.v1.tool
import stipend.v1.toolResult

/**
 * A tool that the app runs. The [handler] gets the model's input as JSON, which it must check, and returns
 * the result's text. If it throws, the model gets the exception's message as an error.
 */
public class AppTool(public val definition: Tool, public val handler: suspend (inputJson: String) -> String) {
    public constructor(name: String, description: String, inputSchemaJson: String, handler: suspend (inputJson: String) -> String) : this(
        tool {
            this.name = name
            this.description = description
            this.inputSchemaJson = inputSchemaJson
        },
        handler,
    )
}

internal suspend fun List<AppTool>.resultOf(call: ToolCall): ToolResult = toolResult {
    callId = call.callId
    currentCoroutineContext().ensureActive()
    try {
        val tool = requireNotNull(find { it.definition.name == call.name }) { "There is no tool named ${call.name}." }
        require(!call.badInput) { "The input was no JSON object." }
        text = tool.handler(call.inputJson)
    } catch (e: Exception) {
        // A handler's own timeout is its failure. Only the send's cancellation ends the send.
        currentCoroutineContext().ensureActive()
        text = e.message ?: "The tool failed."
        isError = true
    }
}
